package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

type moveView struct {
	Entity      string `json:"entity"`
	Fragment    uint32 `json:"fragment"`
	From        uint32 `json:"from"`
	To          uint32 `json:"to"`
	Stage       string `json:"stage"`
	CopiedBytes uint64 `json:"copied_bytes"`
	TotalBytes  uint64 `json:"total_bytes"`
	Obstacle    string `json:"obstacle,omitempty"`
}

func viewMove(m *client.Move) moveView {
	return moveView{m.Entity, m.Fragment, m.From, m.To, enumWord(m.Stage, "STAGE_"), m.CopiedBytes, m.TotalBytes, m.Obstacle}
}

func printMoves(out *output, moves []*client.Move, none string) error {
	views := []moveView{}
	var t table
	t.add("ENTITY", "FRAGMENT", "FROM", "TO", "STAGE", "PROGRESS")
	for _, move := range moves {
		m, progress := viewMove(move), move.Obstacle
		if m.TotalBytes > 0 {
			progress = fmt.Sprintf("%s of %s", humanize.IBytes(m.CopiedBytes), humanize.IBytes(m.TotalBytes))
		}
		views = append(views, m)
		t.add(m.Entity, m.Fragment, m.From, m.To, m.Stage, progress)
	}
	if len(moves) == 0 {
		return out.result(views, linef("%s", none))
	}
	return out.result(views, t.String())
}

// awaitMoves shows the bytes of a lone move, and otherwise counts the moves.
func awaitMoves(ctx context.Context, c *client.Client, out *output, moves []*client.Move) error {
	bar, told := newProgress(out, "Moving", progressUnit(len(moves) == 1)), map[string]bool{}
	defer bar.clear()
	err := c.Moves().Await(ctx, moves, func(left []*client.Move) {
		for _, m := range left {
			if m.Obstacle != "" && !told[m.Obstacle] {
				bar.clear()
				told[m.Obstacle] = true
				out.notef("waiting: %s", m.Obstacle)
			}
		}
		if len(moves) == 1 {
			bar.show(int64(left[0].CopiedBytes), int64(left[0].TotalBytes))
		} else {
			bar.show(int64(len(moves)-len(left)), int64(len(moves)))
		}
	})
	for _, m := range moves {
		m.Stage, m.CopiedBytes, m.TotalBytes, m.Obstacle = api.Move_STAGE_DONE, 0, 0, ""
	}
	return err
}

type fragmentArguments struct {
	Entity   string `arg:"" help:"The queue or topic."`
	Fragment uint32 `arg:"" help:"The fragment's number, from 0."`
}

type storeMoveCommand struct {
	fragmentArguments
	To   uint32 `required:"" placeholder:"STORE" help:"The store that it goes to."`
	Wait bool   `help:"Wait until it has moved, and its old store has freed it."`
}

func (storeMoveCommand) Help() string {
	return `The fragment serves while it is copied, and keeps its numbers and locks. The move goes on after busctl has returned. Example:

	busctl store move orders 2 --to 5 --wait`
}

func (cmd *storeMoveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	m, err := c.Moves().Begin(ctx, cmd.Entity, cmd.Fragment, cmd.To)
	if err == nil && cmd.Wait {
		err = awaitMoves(ctx, c, out, []*client.Move{m})
	}
	if len(m.GetPartners()) > 0 && err == nil {
		defer out.notef("the rest of its partition group goes with it: %s", strings.Join(m.Partners, ", "))
	}
	switch {
	case err != nil:
		return err
	case m.Stage == api.Move_STAGE_DONE:
		return out.result(viewMove(m), linef("Fragment %d of %q is on store %d.", m.Fragment, m.Entity, m.To))
	}
	return out.result(viewMove(m), linef("Fragment %d of %q is moving from store %d to store %d.", m.Fragment, m.Entity, m.From, m.To))
}

type storeCancelMoveCommand struct{ fragmentArguments }

func (storeCancelMoveCommand) Help() string {
	return `It fails once the fragment has switched to its new store. Example:

	busctl store cancel-move orders 2`
}

func (cmd *storeCancelMoveCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	m, err := c.Moves().Cancel(ctx, cmd.Entity, cmd.Fragment)
	if err != nil {
		return err
	}
	return out.result(viewMove(m), linef("Fragment %d of %q stays on store %d.", m.Fragment, m.Entity, m.From))
}

type storeMovesCommand struct {
	Entity string `arg:"" optional:"" help:"Only this queue's or topic's."`
}

func (storeMovesCommand) Help() string {
	return `Examples:

	busctl store moves
	busctl store moves orders --json`
}

func (cmd *storeMovesCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	moves, err := c.Moves().List(ctx, cmd.Entity)
	if err != nil {
		return err
	}
	return printMoves(out, moves, "No fragment is moving.")
}

type storeRebalanceCommand struct {
	DryRun bool `xor:"how" help:"List the moves, and begin none."`
	Wait   bool `xor:"how" help:"Wait until they have ended."`
}

func (storeRebalanceCommand) Help() string {
	return `Run it after adding stores. It goes by the number of fragments, not by their size or traffic. It begins up to 1,024 moves or, with --wait, as many as it takes. Examples:

	busctl store rebalance --dry-run
	busctl store rebalance --wait`
}

func (cmd *storeRebalanceCommand) Run(ctx context.Context, c *client.Client, out *output) error {
	plan := c.Moves().Rebalance
	if cmd.DryRun {
		plan = c.Moves().Plan
	}
	var all []*client.Move
	for {
		moves, err := plan(ctx)
		if err == nil && cmd.Wait {
			err = awaitMoves(ctx, c, out, moves)
		}
		if err != nil {
			return err
		}
		if all = append(all, moves...); !cmd.Wait || len(moves) == 0 {
			return printMoves(out, all, "No move would make the stores more even.")
		}
	}
}
