package rpc

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
)

// maxPipelined bounds the requests of one stream that are started and not answered.
const maxPipelined = 16

// pipeline starts each request as it comes, and answers them in order. When the
// server drains, it answers those that it has started. A request's bytes are valid
// until it has its response.
func pipeline[Request, Response any, R request[Request]](
	m *messaging,
	stream grpc.BidiStreamingServer[Request, Response],
	start func(R) (wait func() (*Response, error), _ error),
) error {
	ctx, end := m.whileServing(stream.Context())
	started := make(chan func() (*Response, error), maxPipelined)

	// starting keeps a request from being started after the last has been answered.
	var starting sync.Mutex
	next := func(request R, done func()) error {
		starting.Lock()
		defer starting.Unlock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := m.broker.CheckInTouch(); err != nil {
			return err
		}
		wait, err := start(request)
		if err == nil {
			started <- func() (*Response, error) {
				defer done()
				return wait()
			}
		}
		return err
	}
	go read(m, stream, next, end)
	context.AfterFunc(ctx, func() {
		starting.Lock()
		defer starting.Unlock()
		close(started)
	})
	// Whatever was started is seen through, so that it gives up what it holds.
	defer func() {
		end(nil)
		for wait := range started {
			_, _ = wait()
		}
	}()

	for wait := range started {
		response, err := wait()
		if err == nil {
			err = stream.Send(response)
		}
		if err != nil {
			return err
		}
	}
	return endOf(ctx)
}

type request[T any] interface {
	*T
	api.Decoder
}

// read passes on a stream's requests, and ends it at the first error. take calls
// done when it has no more use for a request's bytes. read runs on a goroutine of
// its own, where no interceptor would catch a panic.
func read[Request, Response any, R request[Request]](
	m *messaging, stream grpc.BidiStreamingServer[Request, Response], take func(_ R, done func()) error, end context.CancelCauseFunc,
) {
	defer func() {
		if cause := recover(); cause != nil {
			end(m.panicked(cause))
		}
	}()
	for {
		request := R(new(Request))
		frame := &api.Borrowed{Into: request}
		err := stream.RecvMsg(frame)
		if err == nil {
			err = take(request, frame.Return)
		}
		if err != nil {
			frame.Return()
			end(err)
			return
		}
	}
}

// endOf gives the status of a stream whose context has ended.
func endOf(ctx context.Context) error {
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (m *messaging) SendStream(stream api.Messaging_SendStreamServer) error {
	var sender *broker.Sender
	return pipeline(m, stream, func(frame *api.SendFrame) (_ func() (*api.SendResponse, error), err error) {
		if sender == nil {
			if sender, err = m.broker.Sender(frame); err != nil {
				return nil, err
			}
		}
		sending, err := sender.Send(frame)
		return func() (*api.SendResponse, error) {
			results, err := sending.Wait()
			return &api.SendResponse{Results: results, Layout: sender.Layout()}, err
		}, err
	})
}

func (m *messaging) SettleStream(stream api.Messaging_SettleStreamServer) error {
	settler := m.broker.Settler()
	return pipeline(m, stream, func(request *api.SettleRequest) (func() (*api.SettleResponse, error), error) {
		settling, err := settler.Settle(request)
		return func() (*api.SettleResponse, error) { return &api.SettleResponse{Failures: settling.Wait()}, nil }, err
	})
}
