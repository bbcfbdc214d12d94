// Package otelbusd traces a busd client with OpenTelemetry, by its conventions for messaging.
//
//	c, err := client.New(address, otelbusd.Tracing(otel.GetTracerProvider()))
//
// A program that does not import it links nothing of OpenTelemetry.
package otelbusd

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// Tracing makes a span of each send, commit, settlement and call of a handler.
// A handler's continues the trace of its message. No span has a body, key or session id.
func Tracing(provider trace.TracerProvider) client.Option {
	return client.Tracing(tracer{provider.Tracer("github.com/busd/busd/client/otelbusd")})
}

// Extract returns ctx in the trace that a message was sent in, if it has a valid
// one. It is for programs that receive without [client.Client.Process].
func Extract(ctx context.Context, m *client.Message) context.Context {
	t := m.TraceContext()
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": t.Parent, "tracestate": t.State})
}

type tracer struct{ trace.Tracer }

var spanKinds = map[client.OperationType]trace.SpanKind{
	client.SendOperation: trace.SpanKindProducer, client.CommitOperation: trace.SpanKindProducer,
	client.ProcessOperation: trace.SpanKindConsumer, client.SettleOperation: trace.SpanKindClient,
}

// maxLinks is as many as OpenTelemetry keeps by default.
const maxLinks = 128

func (t tracer) Start(ctx context.Context, op client.Operation) (context.Context, client.Span) {
	messages := op.Sent
	for _, m := range op.Received {
		messages = append(messages, &m.Message)
	}
	var links []trace.Link
	for _, m := range messages[:min(len(messages), maxLinks)] {
		if link := trace.LinkFromContext(Extract(context.Background(), m)); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	if len(op.Received) == 1 && (op.Type == client.ProcessOperation || !trace.SpanContextFromContext(ctx).IsValid()) {
		ctx = Extract(ctx, messages[0])
	}
	ctx, started := t.Tracer.Start(ctx, op.Name+" "+op.Entity,
		trace.WithSpanKind(spanKinds[op.Type]), trace.WithLinks(links...), trace.WithAttributes(describe(op, messages)...))
	return ctx, span{started}
}

func describe(op client.Operation, messages []*client.Message) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("messaging.system", "busd"),
		attribute.String("messaging.operation.name", op.Name),
		attribute.String("messaging.operation.type", string(op.Type)),
	}
	if topic, name, ok := api.SplitSubscription(op.Entity); ok {
		op.Entity, attributes = topic, append(attributes, attribute.String("messaging.destination.subscription.name", name))
	}
	attributes = append(attributes, attribute.String("messaging.destination.name", op.Entity))
	switch {
	case len(messages) > 1:
		attributes = append(attributes, attribute.Int("messaging.batch.message_count", len(messages)))
	case len(messages) == 1 && messages[0].ID != "":
		attributes = append(attributes, attribute.String("messaging.message.id", messages[0].ID))
	}
	if len(op.Received) == 1 {
		attributes = append(attributes, attribute.Int("messaging.busd.message.delivery_count", op.Received[0].DeliveryCount))
	}
	return attributes
}

type span struct{ inner trace.Span }

func (s span) TraceContext() client.TraceContext {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), s.inner), headers)
	return client.TraceContext{Parent: headers["traceparent"], State: headers["tracestate"]}
}

func (s span) End(err error) {
	if err != nil {
		kind := "_OTHER"
		if e, ok := errors.AsType[*client.Error](err); ok {
			kind = e.Code
		}
		s.inner.SetAttributes(attribute.String("error.type", kind))
		s.inner.SetStatus(codes.Error, err.Error())
	}
	s.inner.End()
}
