package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func launchRabbit(s *server) error {
	conf := fmt.Sprintf("listeners.tcp.1 = %s\ndistribution.listener.interface = %s\n", loopback(s.ports.client), host)
	node, cookie, first := "bench@localhost", rand.Text(), s.nodes()[0]
	if s.cluster != nil {
		node, cookie = s.name+"@localhost", s.cluster.secret
		conf += strings.Join(s.cluster.each(func(other *server) string {
			return fmt.Sprintf("cluster_formation.classic_config.nodes.%s = %s@localhost\n", other.ports.cluster, other.name)
		}), "")
	}
	for name, text := range map[string]string{"rabbitmq.conf": conf, ".erlang.cookie": cookie} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	env := []string{
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=" + host,
		"ERL_EPMD_PORT=" + first.ports.admin,
		// Here, so that the other nodes that RabbitMQ launches obey too.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_ALLOW_INPUT=1", // makes the launcher exec, so that the pid is the server's
		"RABBITMQ_NODENAME=" + node,
		"RABBITMQ_DIST_PORT=" + s.ports.cluster,
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(s.dir, "rabbitmq.conf"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(s.dir, "data"),
		"RABBITMQ_LOG_BASE=" + filepath.Join(s.dir, "log"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(s.dir, "plugins"),
	}
	if s == first {
		if err := s.spawn(env, "rabbit/bin/epmd", "-address", host); err != nil {
			return err
		}
	}
	// -sname skips RabbitMQ's own port check, which binds every interface for a moment.
	return s.spawn(env, "rabbit/bin/rabbitmq-server", "-noinput", "-sname", node,
		"-syslog", "protocol", "{rfc3164,udp,[{ip,{127,0,0,1}}]}", // its unused socket would bind every interface
		"-kernel", "inet_dist_listen_min", s.ports.cluster, "inet_dist_listen_max", s.ports.cluster)
}

// rabbitQueue is a quorum queue: persistent messages, publisher confirms and
// manual acknowledgements, several at a time.
type rabbitQueue struct {
	target
	pubConn, subConn *amqp.Connection
	pub, sub         *amqp.Channel
}

func dialRabbit(address string) (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial("amqp://" + address)
	if err != nil {
		return nil, nil, err
	}
	ch, err := conn.Channel()
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, ch, nil
}

func openRabbit(_ context.Context, t target) (queue, error) {
	q := &rabbitQueue{target: t}
	var err error
	if q.pubConn, q.pub, err = dialRabbit(t.address); err != nil {
		return nil, err
	}
	if q.subConn, q.sub, err = dialRabbit(t.address); err != nil {
		q.pubConn.Close()
		return nil, err
	}
	_, err = q.pub.QueueDeclare(t.name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	if err == nil {
		err = q.pub.Confirm(false)
	}
	if err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

func (q *rabbitQueue) publish(body []byte) (*amqp.DeferredConfirmation, error) {
	return q.pub.PublishWithDeferredConfirm("", q.name, false, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
}

func confirmed(ctx context.Context, c *amqp.DeferredConfirmation) error {
	ok, err := c.WaitContext(ctx)
	if err == nil && !ok {
		return errors.New("publish refused")
	}
	return err
}

func (q *rabbitQueue) Send(ctx context.Context, body []byte) error {
	c, err := q.publish(body)
	if err != nil {
		return err
	}
	return confirmed(ctx, c)
}

func (q *rabbitQueue) Pump(ctx context.Context, next source) error {
	return pumpWindow(q.window, next, q.publish,
		func(c *amqp.DeferredConfirmation) error { return confirmed(ctx, c) })
}

func (q *rabbitQueue) Receive(ctx context.Context, arrivals *ledger) error {
	if err := q.sub.Qos(q.window, 0, false); err != nil {
		return err
	}
	deliveries, err := q.sub.Consume(q.name, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	var last, acked uint64
	for {
		select {
		case d, ok := <-deliveries:
			if !ok {
				return errors.New("consumer closed")
			}
			arrivals.record(d.Body)
			if last = d.DeliveryTag; last-acked < uint64(q.window/4) {
				continue
			}
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if last > acked {
			if err := q.sub.Ack(last, true); err != nil {
				return err
			}
			acked = last
		}
	}
}

// Depth counts ready messages only: AMQP 0-9-1 does not show unacknowledged ones.
func (q *rabbitQueue) Depth(context.Context) (int, error) {
	s, err := q.pub.QueueDeclarePassive(q.name, true, false, false, false, nil)
	return s.Messages, err
}

func (q *rabbitQueue) Close() {
	q.pubConn.Close()
	q.subConn.Close()
}
