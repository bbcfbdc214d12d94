package client

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/busd/busd/api"
)

// A Redrive is a task of the broker's that puts dead letters back, with its progress.
type Redrive = api.Redrive

// The states of a redrive.
const (
	RedriveRunning  = api.RedriveState_REDRIVE_STATE_RUNNING
	RedriveDone     = api.RedriveState_REDRIVE_STATE_DONE
	RedriveCanceled = api.RedriveState_REDRIVE_STATE_CANCELED
)

// A RedrivePlan says which dead letters go where. The zero value puts them all back, at full speed.
type RedrivePlan struct {
	Selection
	// TransferDeadLetters redrives those, on to where they were going.
	TransferDeadLetters bool
	// Target is another queue or topic to move them to.
	Target string
	// Rate bounds the messages a second.
	Rate int
}

// StartRedrive begins to move the dead letters that are there now. Each moves
// atomically, unchanged, in order and past duplicate detection. The task lasts through
// restarts. It returns [ErrAlreadyExists] while the entity has another running.
func (c *Client) StartRedrive(ctx context.Context, entity string, plan RedrivePlan) (*Redrive, error) {
	if plan.Rate < 0 {
		return nil, ErrInvalidArgument.Withf("a redrive's rate cannot be %d", plan.Rate)
	}
	request := &api.StartRedriveRequest{
		Entity: entity, Subqueue: api.Subqueue_SUBQUEUE_DEAD_LETTER, Selection: plan.toWire(), Target: plan.Target, Rate: uint32(min(plan.Rate, math.MaxInt32)),
	}
	if plan.TransferDeadLetters {
		request.Subqueue = api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER
	}
	return invoke(ctx, c, c.admin.StartRedrive, request, onceOnly)
}

// GetRedrive describes an entity's latest redrive, or returns [ErrNotFound].
func (c *Client) GetRedrive(ctx context.Context, entity string) (*Redrive, error) {
	return invoke(ctx, c, c.admin.GetRedrive, &api.RedriveRequest{Entity: entity}, repeatable)
}

// CancelRedrive stops an entity's redrive. What it has moved stays moved.
func (c *Client) CancelRedrive(ctx context.Context, entity string) (*Redrive, error) {
	return invoke(ctx, c, c.admin.CancelRedrive, &api.RedriveRequest{Entity: entity}, repeatable)
}

// AwaitRedrive follows a redrive until it is canceled, or its messages have all arrived.
// It tells progress, which may be nil, of each look. If ctx ends, the redrive goes on.
func (c *Client) AwaitRedrive(ctx context.Context, task *Redrive, progress func(*Redrive)) (*Redrive, error) {
	for began := time.Now(); task.State == RedriveRunning || task.State == RedriveDone && task.Waiting != ""; {
		if progress != nil {
			progress(task)
		}
		select {
		case <-time.After(min(minBackoff+time.Since(began)/50, maxBackoff)):
		case <-ctx.Done():
		}
		switch latest, err := c.GetRedrive(ctx, task.Request.GetEntity()); {
		case errors.Is(err, ErrStoreUnavailable): // it goes on when they return
		case err != nil:
			return nil, err
		case latest.Id > task.Id:
			return nil, ErrNotFound.Withf("the redrive has ended, and another has begun since")
		case latest.Id == task.Id:
			task = latest
		}
	}
	return task, nil
}
