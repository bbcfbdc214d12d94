// Command screenshots runs a cluster with a shop's traffic, and takes a picture of
// each page of its console: in light, in dark and on a phone. It needs Chromium.
//
//	go -C tests/console run ./screenshots -out DIR
//	cp DIR/overview.png docs/console.png
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
	"github.com/busd/busd/tests/console"
)

const key = "only-for-pictures"

var (
	out   = flag.String("out", ".", "the directory for the pictures")
	watch = flag.Duration("watch", time.Minute, "how long the overview's charts get to fill")
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	flag.Parse()
	check(os.MkdirAll(*out, 0o750))
	data := must(os.MkdirTemp("", "busd-screenshots-"))
	defer os.RemoveAll(data)
	ctx, cancel := context.WithCancel(context.Background())
	founder := server.Config{DataDir: filepath.Join(data, "n1"), Listen: "127.0.0.1:0", Cluster: server.ClusterConfig{Node: "n1"}}
	check(must(server.Start(ctx, founder)).Close()) // a node that has data can be joined, on any port
	var nodes []*server.Node
	var peers []string
	for _, name := range []string{"n1", "n2", "n3"} {
		node := must(server.Start(ctx, server.Config{
			DataDir: filepath.Join(data, name), Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", RootKey: key,
			Cluster: server.ClusterConfig{Node: name, Zone: "rack-" + name[1:], Peer: "127.0.0.1:0", Secret: key, Join: peers, ElectionTimeout: 2 * time.Second},
		}))
		defer node.Close()
		nodes, peers = append(nodes, node), append(peers, node.PeerAddr())
	}
	sdk := must(client.New(nodes[0].Addr(), client.AccessKey(key)))
	defer sdk.Close()
	defer cancel()
	for len(must(sdk.Cluster().Status(ctx)).Pending) > 0 {
		time.Sleep(100 * time.Millisecond)
	}
	shop{sdk, ctx, new(atomic.Int64)}.open()

	browser, stop, err := console.Launch()
	check(err)
	defer stop()
	tour(camera{console.Tab{Page: browser.MustPage("http://" + nodes[0].HTTPAddr()), Fail: check}})
}

type camera struct{ console.Tab }

func (c camera) shoot(name string) {
	c.Until(`() => !document.querySelector('[aria-busy], .spinner')`)
	for _, view := range []struct {
		suffix, scheme string
		width, height  int
	}{{"-phone", "light", 390, 1000}, {"-dark", "dark", 1280, 880}, {"", "light", 1280, 880}} {
		check(proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}}.Call(c))
		c.MustSetViewport(view.width, view.height, 1, false)
		c.MustEval(`async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); }`) // for the charts to fit
		c.MustScreenshot(filepath.Join(*out, name+view.suffix+".png"))
	}
}

func (c camera) visit(name, route, text string) {
	c.Go(route)
	c.See(text)
	c.shoot(name)
}

func tour(c camera) {
	c.See("Sign in")
	c.shoot("sign-in")
	c.Fill("Access key", key)
	c.Press("Sign in")
	time.Sleep(*watch)
	c.visit("overview", "", "Needs attention")
	c.visit("entities", "entities", "reminders")
	c.visit("cluster", "cluster", "Receives from")
	c.visit("summary", "entity?name=orders", "Hot keys")
	c.visit("handover", "entity?name=checkouts", "Hot keys")
	c.visit("sessions", "entity/sessions?name=checkouts", "cart-700")
	c.visit("locks", "entity/locks?name=checkouts", "Holders")
	c.visit("empty", "entity/dead-letters?name=invoices", "No dead letters")
	c.visit("messages", "entity/messages?name=orders&list=DEAD_LETTER&where=qty+>+5", "PaymentDeclined")
	c.MustElement("tbody button").MustClick()
	c.See("Properties")
	c.shoot("message")
	c.Press("Edit and resend")
	c.See("in its place")
	c.shoot("resend")
	c.Type(input.Escape, input.Escape)

	c.Go("entity/dead-letters?name=orders")
	c.See("By reason")
	c.Press("Redrive")
	c.Fill("Messages a second", "10")
	c.shoot("redrive")
	c.Press("Redrive 212 messages")
	c.See("Running")
	c.shoot("dead-letters")

	c.Go("entity/rules?name=events/subscriptions/shipping")
	c.Press("Add a property")
	c.Fill("Name of property 1", "rush")
	c.Choose("Type of property 1", "bool")
	c.Fill("Value of property 1", "true")
	c.Press("Test the rules")
	c.See("Matches")
	c.shoot("rules")
	c.visit("send", "entity/send?name=orders", "Hold until")
}
