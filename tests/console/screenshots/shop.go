package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

// A shop is the traffic in the pictures.
type shop struct {
	*client.Client
	ctx  context.Context
	sold *atomic.Int64
}

func order(n int) *client.Message {
	customer := fmt.Sprint("cust-", 1000+rand.N(900))
	if n%3 == 0 {
		customer = "acme-wholesale"
	}
	zone, qty := []string{"EU-west", "EU-north", "US-east"}[rand.N(3)], 1+rand.N(9)
	return &client.Message{
		ID: fmt.Sprint("o-", 48000+n), PartitionKey: customer, Subject: "order.new", ContentType: "application/json",
		Body:       fmt.Appendf(nil, `{"customer":%q,"items":[{"sku":"TEA-%d","qty":%d}],"total":%d.50,"gift":false}`, customer, 100+rand.N(80), qty, qty*12),
		Properties: client.Properties{"qty": client.ValueOf(qty), "zone": client.ValueOf(zone), "rush": client.ValueOf(n%7 == 0)},
	}
}

func (s shop) open() {
	must(s.Queues().Create(s.ctx, "orders", client.Fragments(8), client.DedupWindow(10*time.Minute)))
	must(s.Queues().Create(s.ctx, "payments", client.Fragments(4), client.RetryDelay(5*time.Second)))
	must(s.Queues().Create(s.ctx, "invoices", client.Fragments(2)))
	must(s.Queues().Create(s.ctx, "reminders"))
	must(s.Queues().Create(s.ctx, "checkouts", client.Fragments(2), client.Sessions()))
	must(s.Topics().Create(s.ctx, "events", client.Fragments(4)))
	large := client.SQLRule("large", "qty > 5 AND zone LIKE 'EU-%'")
	large.Action = "SET priority = 'high'"
	must(s.Subscriptions("events").Create(s.ctx, "audit"))
	must(s.Subscriptions("events").Create(s.ctx, "shipping", client.Rules(large, client.SQLRule("rush", "rush = TRUE"))))

	s.fail("orders", 212, "PaymentDeclined", "the card was declined by its issuer (code 51)")
	s.fail("orders", 64, "OutOfStock", "TEA-142 has 0 left in EU-west")
	s.fail("orders", 9, "SchemaMismatch", "items[0].qty: expected a number")
	s.fail("payments", 17, "GatewayTimeout", "no answer in 30 s")
	s.fill("invoices", 1240, func(*client.Message, int) {})
	s.fill("reminders", 380, func(m *client.Message, _ int) { m.ScheduledAt = time.Now().Add(26 * time.Hour) })
	s.fill("checkouts", 31, func(m *client.Message, n int) { m.PartitionKey, m.SessionID = "", fmt.Sprint("cart-", 700+n%8) })
	for i := range 3 {
		session := must(s.AcceptSession(s.ctx, "checkouts", fmt.Sprint("cart-", 700+2*i), client.Holder(fmt.Sprint("checkout-worker-", i+1))))
		check(session.SetState(s.ctx, []byte(`{"step":"address","attempts":2}`)))
		must(session.Fetch(s.ctx, 2, 0))
	}
	must(s.Queues().Resize(s.ctx, "checkouts", 4))

	go s.sell("orders", 420)
	go s.sell("payments", 160)
	go s.sell("events", 90)
	for entity, work := range map[string]int{"orders": 20, "payments": 5, "events/subscriptions/audit": 5, "events/subscriptions/shipping": 5} {
		go func() {
			_ = s.Process(s.ctx, entity, func(context.Context, *client.Received) error { // it ends with the context
				time.Sleep(time.Duration(work) * time.Millisecond)
				return nil
			}, client.Concurrency(8), client.MaxPrefetch(32))
		}()
	}
}

func (s shop) fill(entity string, count int, change func(*client.Message, int)) {
	var batch []*client.Message
	for n := range count {
		m := order(int(s.sold.Add(1)))
		change(m, n)
		batch = append(batch, m)
	}
	s.send(entity, batch)
}

func (s shop) send(entity string, batch []*client.Message) {
	var sending errgroup.Group
	for _, m := range batch {
		sending.Go(func() error {
			_, err := s.Sender(entity).Send(s.ctx, m)
			return err
		})
	}
	if err := sending.Wait(); s.ctx.Err() == nil {
		check(err)
	}
}

func (s shop) fail(entity string, count int, reason, description string) {
	s.fill(entity, count, func(*client.Message, int) {})
	for count > 0 {
		for _, m := range must(s.Receiver(entity).Fetch(s.ctx, count, time.Second)) {
			check(m.DeadLetter(s.ctx, reason, description))
			count--
		}
	}
}

// sell sends about so many orders a second, in waves.
func (s shop) sell(entity string, rate float64) {
	const tick = 200 * time.Millisecond
	for began := time.Now(); s.ctx.Err() == nil; {
		next := time.After(tick)
		var batch []*client.Message
		for range int(rate * tick.Seconds() * (1 + 0.45*math.Sin(time.Since(began).Seconds()/6))) {
			batch = append(batch, order(int(s.sold.Add(1))))
		}
		s.send(entity, batch)
		<-next
	}
}
