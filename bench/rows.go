package main

import "github.com/busd/busd/client"

// fullBacklog is the size of backlog for which the goals are set.
const fullBacklog = 1_000_000

// A row is one workload, with the brokers that run it and the lines of the table that it fills.
type row struct {
	name, title string
	workload    func(*trial) (result, error)
	size        int // of a body, a multiple of 8
	backlogs    int // the messages to fill with, as a multiple of --backlog
	setups      map[string]setup
	lines       []line
}

func (r row) rounds(c config) int {
	if r.backlogs > 0 {
		return c.BacklogRounds
	}
	return c.Rounds
}

// A setup is how to drive one broker. For a peer it is the fastest that was found.
type setup struct {
	queues int
	open   opener
}

// A line shows one metric, and judges busd's median by the goals that are not zero.
type line struct {
	metric metric
	// over names another row. The line then shows busd's ratio to the same metric there.
	over string

	under, atMost                 float64
	timesFastest, timesNATSAlways float64
}

var (
	partitioned = setup{1, busdOpener(client.Fragments(16))}
	busdAlone   = map[string]setup{busd: partitioned}

	flowLines = []line{{metric: flowRate, timesFastest: 1.3, timesNATSAlways: 5}, {metric: serverCPU}}
)

func flowSetups(rabbitQueues int) map[string]setup {
	return map[string]setup{
		busd:        partitioned,
		natsDefault: {4, natsFast.open},
		natsAlways:  {4, natsAtomic.open},
		redisAlways: {4, redisOpener(4)},
		rabbit:      {rabbitQueues, openRabbit},
	}
}

var rows = []row{
	{name: "flow-1k", title: "flow, 1 KiB", workload: (*trial).flow, size: 1024, setups: flowSetups(4), lines: flowLines},
	{name: "flow-128", title: "flow, 128 B", workload: (*trial).flow, size: 128, setups: flowSetups(1), lines: flowLines},
	{
		name: "callers", title: "64 callers, 1 KiB", workload: (*trial).callers, size: 1024,
		setups: map[string]setup{
			busd:        partitioned,
			natsDefault: {4, natsPlain.open},
			natsAlways:  {4, natsPlain.open},
			redisAlways: {1, redisOpener(8)},
			rabbit:      {1, openRabbit},
		},
		lines: []line{{metric: flowRate, timesFastest: 1.3}, {metric: serverCPU}},
	},
	{
		name: "backlog-1k", title: "1 KiB", workload: (*trial).backlog, size: 1024, backlogs: 1, setups: busdAlone,
		lines: []line{{metric: fillRate}, {metric: drainRate}, {metric: peakMemory, under: 400}},
	},
	{
		name: "backlog-128", title: "128 B", workload: (*trial).backlog, size: 128, backlogs: 1, setups: busdAlone,
		lines: []line{{metric: peakMemory}},
	},
	{
		name: "backlog-128-x10", title: "128 B", workload: (*trial).backlog, size: 128, backlogs: 10, setups: busdAlone,
		lines: []line{{metric: peakMemory}, {metric: peakMemory, over: "backlog-128", atMost: 1.25}},
	},
	{
		name: "restart", title: "1 KiB, after kill -9", workload: (*trial).restart, size: 1024, backlogs: 1, setups: busdAlone,
		lines: []line{{metric: firstMessage, under: 1}},
	},
	{
		name: "start", title: "empty directory", workload: (*trial).startUp, setups: busdAlone,
		lines: []line{{metric: readyTime, under: 0.3}, {metric: idleMemory}},
	},
}
