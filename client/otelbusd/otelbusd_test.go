package otelbusd_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
	"github.com/busd/busd/client/otelbusd"
)

type rig struct {
	*busdtest.Broker
	t      *testing.T
	traced *client.Client
	spans  *tracetest.SpanRecorder
}

func newRig(t *testing.T, settings ...client.Setting) *rig {
	r := &rig{Broker: busdtest.Start(t), t: t, spans: tracetest.NewSpanRecorder()}
	r.traced = r.Connect(otelbusd.Tracing(sdk.NewTracerProvider(sdk.WithSpanProcessor(r.spans))))
	r.Queue("q", settings...)
	return r
}

// ended waits for so many spans of a name.
func (r *rig) ended(name string, count int) (spans []sdk.ReadOnlySpan) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		spans = nil
		for _, s := range r.spans.Ended() {
			if s.Name() == name {
				spans = append(spans, s)
			}
		}
		return len(spans) == count
	}, 20*time.Second, time.Millisecond, name)
	return spans
}

func TestOneTraceFromSendToSettlement(t *testing.T) {
	for name, settings := range map[string][]client.Setting{"plain": nil, "sessions": {client.Sessions()}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, settings...)
			m := &client.Message{ID: "o-1", SessionID: "s", Properties: client.Properties{"qty": client.ValueOf(2)}}
			_, err := r.traced.Sender("q").Send(t.Context(), m)
			require.NoError(t, err)
			assert.Len(t, m.Properties, 1, "the caller's message is left alone")
			send := r.ended("send q", 1)[0]
			parent := "00-" + send.SpanContext().TraceID().String() + "-" + send.SpanContext().SpanID().String() + "-01"
			stored := r.Messages("q")[0].Properties
			assert.Equal(t, []string{parent, parent}, []string{stored["traceparent"].GetText(), stored["Diagnostic-Id"].GetText()})

			process := r.traced.Process
			if settings != nil {
				process = r.traced.ProcessSessions
			}
			ctx, stop := context.WithCancel(t.Context())
			var inHandler trace.SpanContext
			require.NoError(t, process(ctx, "q", func(ctx context.Context, m *client.Received) error {
				if inHandler = trace.SpanContextFromContext(ctx); m.DeliveryCount == 1 {
					panic("once")
				}
				stop()
				return nil
			}, client.OnError(func(*client.Received, error) {})))

			handled := r.ended("process q", 2)
			assert.Equal(t, codes.Error, handled[0].Status().Code)
			assert.Equal(t, handled[0].SpanContext(), r.ended("abandon q", 1)[0].Parent())
			assert.Equal(t, inHandler, handled[1].SpanContext())
			assert.Equal(t, send.SpanContext().SpanID(), handled[1].Parent().SpanID())
			assert.Equal(t, trace.SpanKindConsumer, handled[1].SpanKind())
			assert.Contains(t, handled[1].Attributes(), attribute.String("messaging.message.id", "o-1"))
			assert.Equal(t, inHandler, r.ended("complete q", 1)[0].Parent())
		})
	}
}

func TestAMessageKeepsTheTraceThatItHas(t *testing.T) {
	r := newRig(t)
	const azures = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	_, err := r.traced.Sender("q").SendBatch(t.Context(), []*client.Message{
		{Properties: client.Properties{"Diagnostic-Id": client.ValueOf(azures)}},
		{Properties: client.Properties{"traceparent": client.ValueOf("junk")}},
	})
	require.NoError(t, err)
	assert.Len(t, r.ended("send q", 1)[0].Links(), 1)

	messages, err := r.traced.Receiver("q").Fetch(t.Context(), 2, 0)
	require.NoError(t, err)
	assert.Equal(t, client.TraceContext{Parent: azures}, messages[0].TraceContext())
	assert.False(t, trace.SpanContextFromContext(otelbusd.Extract(t.Context(), &messages[1].Message)).IsValid())
	require.NoError(t, messages[0].DeadLetter(t.Context(), "why", ""))
	assert.Equal(t, "b7ad6b7169203331", r.ended("dead_letter q", 1)[0].Parent().SpanID().String())

	_, err = r.traced.Begin("q").Complete(messages[1]).Send(&client.Message{}).Commit(t.Context())
	require.NoError(t, err)
	assert.Contains(t, r.Messages("q")[0].TraceContext().Parent, r.ended("commit q", 1)[0].SpanContext().SpanID().String())
}

func TestAFailedSendSaysSo(t *testing.T) {
	r := newRig(t)
	_, err := r.traced.Sender("missing").SendAsync(t.Context(), &client.Message{}).Wait(t.Context())
	require.ErrorIs(t, err, client.ErrNotFound)
	assert.Contains(t, r.ended("send missing", 1)[0].Attributes(), attribute.String("error.type", client.ErrNotFound.Code))
}

func TestWithoutATracerOnlyWhatIsSetIsCarried(t *testing.T) {
	r, set := newRig(t), &client.Message{}
	own := client.TraceContext{Parent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", State: "a=b"}
	set.SetTraceContext(own)
	_, err := r.Sender("q").SendBatch(t.Context(), []*client.Message{{}, set})
	require.NoError(t, err)
	assert.Empty(t, r.Messages("q")[0].Properties)
	assert.Equal(t, own, r.Messages("q")[1].TraceContext())
}
