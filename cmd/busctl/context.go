package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
)

type contextCommands struct {
	Save   contextSaveCommand   `cmd:"" help:"Keep a broker's address, key and certificate under a name."`
	Use    contextUseCommand    `cmd:"" help:"Choose the context for the commands that name no server."`
	List   contextListCommand   `cmd:"" help:"List the contexts, without their keys."`
	Delete contextDeleteCommand `cmd:"" help:"Forget a context and its key."`
}

type contextSaveCommand struct {
	Name string `arg:"" help:"A name of your choice."`
}

func (contextSaveCommand) Help() string {
	return `It keeps --server, --access-key or --access-key-file, --ca-file and --plaintext, in place of any context of that name. Of a file it keeps the path. Only you can read what it keeps. Example:

	busctl context save prod --server bus1:7420,bus2:7420 --access-key-file prod.key --ca-file ca.pem`
}

var contextName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

func (cmd *contextSaveCommand) AfterApply(cli *commands) error {
	if !contextName.MatchString(cmd.Name) {
		return fmt.Errorf("bad context name %.70q: use up to 64 letters, digits and . - _", cmd.Name)
	}
	if cli.Server == "" {
		return errors.New("a context needs --server")
	}
	return nil
}

func (cmd *contextSaveCommand) Run(cli *commands, out *output) error {
	if _, err := cli.connect(out); err != nil { // which checks the flags, and dials nothing
		return err
	}
	saved := savedContext{cli.Server, string(cli.AccessKey), cli.AccessKeyFile, cli.CAFile, cli.Plaintext}
	return changeContexts(out, cmd.Name, "Saved", func(all *contexts) (err error) {
		for _, path := range []*string{&saved.AccessKeyFile, &saved.CAFile} {
			if *path != "" && err == nil {
				*path, err = filepath.Abs(*path)
			}
		}
		all.Contexts[cmd.Name] = saved
		return err
	})
}

type contextUseCommand struct {
	Context string `arg:"" optional:"" help:"The context's name."`
	None    bool   `help:"Use none, and so the broker on this machine."`
}

func (contextUseCommand) Help() string {
	return `A command that is given --server or BUSCTL_SERVER takes nothing from this context, so its key goes nowhere else. Examples:

	busctl context use prod
	busctl context use --none
	busctl queue list --context staging`
}

func (cmd *contextUseCommand) AfterApply() error {
	if (cmd.Context == "") != cmd.None {
		return errors.New("give either a name or --none")
	}
	return nil
}

func (cmd *contextUseCommand) Run(cli *commands, out *output) error {
	if cli.Server != "" || cli.Context != "" {
		out.notef("BUSCTL_SERVER and BUSCTL_CONTEXT take precedence, and one of them or its flag is set")
	}
	return changeContexts(out, cmd.Context, "Using", func(all *contexts) (err error) {
		if all.Current = cmd.Context; !cmd.None {
			_, err = all.find(cmd.Context)
		}
		return err
	})
}

type contextDeleteCommand struct {
	Context string `arg:"" help:"The context's name."`
}

func (contextDeleteCommand) Help() string { return "Example:\n\n\tbusctl context delete prod" }

func (cmd *contextDeleteCommand) Run(out *output) error {
	return changeContexts(out, cmd.Context, "Deleted", func(all *contexts) error {
		_, err := all.find(cmd.Context)
		if delete(all.Contexts, cmd.Context); all.Current == cmd.Context {
			all.Current = ""
		}
		return err
	})
}

func changeContexts(out *output, name, verb string, change func(*contexts) error) error {
	all, err := loadContexts()
	if err == nil {
		err = change(all)
	}
	if err == nil {
		err = all.save()
	}
	if err != nil {
		return err
	}
	text := linef("%s context %q.", verb, name)
	if name == "" {
		text = linef("%s no context.", verb)
	}
	return out.result(all.view(), text)
}

type contextListCommand struct{}

func (contextListCommand) Help() string { return "Example:\n\n\tbusctl context list" }

type contextView struct {
	Name          string `json:"name"`
	Current       bool   `json:"current"`
	Server        string `json:"server"`
	HasKey        bool   `json:"has_key"`
	AccessKeyFile string `json:"access_key_file,omitzero"`
	CAFile        string `json:"ca_file,omitzero"`
	Plaintext     bool   `json:"plaintext"`
}

func (all *contexts) view() (views []contextView) {
	for _, name := range slices.Sorted(maps.Keys(all.Contexts)) {
		c := all.Contexts[name]
		views = append(views, contextView{name, name == all.Current, c.Server, c.AccessKey+c.AccessKeyFile != "", c.AccessKeyFile, c.CAFile, c.Plaintext})
	}
	return views
}

func (contextListCommand) Run(out *output) error {
	all, err := loadContexts()
	if err != nil {
		return err
	}
	var t table
	t.add("NAME", "IN USE", "SERVER", "KEY", "CA FILE")
	for _, c := range all.view() {
		current, key := "-", "-"
		if c.Current {
			current = "yes"
		}
		if c.HasKey {
			key = cmp.Or(c.AccessKeyFile, "(kept)")
		}
		t.add(c.Name, current, c.Server, key, cmp.Or(c.CAFile, "-"))
	}
	return out.result(all.view(), t.String())
}
