package main

import (
	"context"
	"embed"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/busd/busd/api"
)

//go:embed completion
var completionScripts embed.FS

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (completionCommand) Help() string {
	return `It completes commands, flags and contexts, and entities' names if your key may list them. Examples:

	busctl completion bash > ~/.local/share/bash-completion/completions/busctl
	busctl completion zsh > "$fpath[1]/_busctl"
	busctl completion fish > ~/.config/fish/completions/busctl.fish`
}

func (cmd *completionCommand) Run(out *output) error {
	script, err := completionScripts.ReadFile("completion/busctl." + cmd.Shell)
	if err != nil {
		return err
	}
	return out.write(script)
}

// completeWord is how the scripts call busctl, with the words so far. The last is the one at the cursor.
const completeWord = "__complete"

// A completer works on a line that may be unfinished or wrong, and never complains.
type completer struct {
	cli  *commands
	line *kong.Context
	out  *output
}

// completeLine prints a candidate a line, with a tab before any help. With none, the shell offers files.
func completeLine(ctx context.Context, parser *kong.Kong, cli *commands, out *output, words []string) {
	if len(words) == 0 {
		return
	}
	before, word := words[:len(words)-1], words[len(words)-1]
	line, _ := kong.Trace(parser, before) // its error is in line.Error, and it has all that came before that
	_ = line.Reset()
	_, _ = line.Apply()
	var text strings.Builder
	candidates := completer{cli, line, out}.candidates(ctx, before, word)
	for _, name := range slices.Sorted(maps.Keys(candidates)) {
		if strings.HasPrefix(name, word) {
			text.WriteString(strings.TrimSuffix(printable(name)+"\t"+printable(candidates[name]), "\t") + "\n")
		}
	}
	_ = out.write([]byte(text.String()))
}

// candidates maps each to its help.
func (c completer) candidates(ctx context.Context, before []string, word string) map[string]string {
	found, command := map[string]string{}, c.line.Selected()
	if command == nil {
		command = c.line.Model.Node
	}
	offer := func(prefix string, values []string) map[string]string {
		for _, value := range values {
			found[prefix+value] = ""
		}
		return found
	}
	if len(before) > 0 {
		if flag := c.flag(before[len(before)-1]); flag != nil && !flag.IsBool() {
			return offer("", c.values(ctx, command, flag.Value))
		}
	}
	switch name, _, assigned := strings.Cut(word, "="); {
	case assigned && c.flag(name) != nil:
		return offer(name+"=", c.values(ctx, command, c.flag(name).Value))
	case strings.HasPrefix(word, "-"):
		for _, flag := range c.line.Flags() {
			if !flag.Hidden {
				found["--"+flag.Name] = firstSentence(flag.Help)
			}
		}
	case len(command.Children) > 0:
		for _, child := range command.Children {
			if !child.Hidden {
				found[child.Name] = firstSentence(child.Help)
			}
		}
	default:
		given := slices.DeleteFunc(slices.Clone(c.line.Path), func(p *kong.Path) bool { return p.Positional == nil })
		if len(given) < len(command.Positional) {
			return offer("", c.values(ctx, command, command.Positional[len(given)]))
		}
	}
	return found
}

func (c completer) flag(word string) *kong.Flag {
	for _, flag := range c.line.Flags() {
		if word == "--"+flag.Name || flag.Short != 0 && word == "-"+string(flag.Short) {
			return flag
		}
	}
	return nil
}

func firstSentence(help string) string {
	sentence, _, _ := strings.Cut(help, ". ")
	return strings.TrimSuffix(sentence, ".")
}

// values goes by what an argument or flag is called, so that a new command needs nothing here.
func (c completer) values(ctx context.Context, command *kong.Node, v *kong.Value) []string {
	group := ""
	if command.Parent != nil {
		group = command.Parent.Name
	}
	switch {
	case v.Enum != "":
		return v.EnumSlice()
	case v.Name == "context":
		if all, err := loadContexts(); err == nil {
			return slices.Collect(maps.Keys(all.Contexts))
		}
	case v.Name == "entity" || v.Tag.PlaceHolder == "ENTITY" || v.Flag == nil && (v.Name == "topic" || v.Name == "subscription"):
		return c.entities(ctx, v.Name)
	case v.Name != "name" || command.Name == "create":
	case group == "queue" || group == "topic":
		return c.entities(ctx, group)
	case group == "subscription":
		return c.subscriptions(ctx, command.Positional[0].Target.String())
	}
	return nil
}

func (c completer) entities(ctx context.Context, noun string) []string {
	c.cli.RetryFor = duration{}
	if c.cli.applyContext() != nil {
		return nil
	}
	broker, err := c.cli.connect(c.out)
	if err != nil {
		return nil
	}
	return entityNames(ctx, broker, kindsCalled(noun)...)
}

func (c completer) subscriptions(ctx context.Context, topic string) (names []string) {
	for _, whole := range c.entities(ctx, "subscription") {
		if parent, name, _ := api.SplitSubscription(whole); strings.EqualFold(parent, topic) {
			names = append(names, name)
		}
	}
	return names
}
