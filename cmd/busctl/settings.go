package main

import (
	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// settingsFlags are shared by create and update. The broker owns the defaults and checks the ranges.
type settingsFlags struct {
	Fragments      *int      `placeholder:"N" help:"Partitions, 1 to 256, fixed at creation. With 1, the default, the queue is first in, first out."`
	Lock           *duration `placeholder:"D" help:"How long a receiver has to settle a message: 1s to 24h (default 1m)."`
	MaxDeliveries  *int      `placeholder:"N" help:"Failed deliveries after which a message is dead-lettered (default 10)."`
	DedupWindow    *duration `placeholder:"D" help:"Drop a message whose id was seen within this time: 1s to 7d. Off unless set at creation."`
	MaxMessageSize *size     `placeholder:"SIZE" help:"The largest body: 1KiB to 100MiB (default 1MiB)."`
}

func (f settingsFlags) settings() (given []client.Setting) {
	if f.Fragments != nil {
		given = append(given, client.Fragments(*f.Fragments))
	}
	if f.Lock != nil {
		given = append(given, client.LockDuration(f.Lock.Duration))
	}
	if f.MaxDeliveries != nil {
		given = append(given, client.MaxDeliveries(*f.MaxDeliveries))
	}
	if f.DedupWindow != nil {
		given = append(given, client.DedupWindow(f.DedupWindow.Duration))
	}
	if f.MaxMessageSize != nil {
		given = append(given, client.MaxMessageSize(int(*f.MaxMessageSize)))
	}
	return given
}

// settingsView names and spells each setting as its flag does.
type settingsView struct {
	Fragments      uint32 `json:"fragments"`
	Lock           string `json:"lock"`
	MaxDeliveries  uint32 `json:"max_deliveries"`
	DedupWindow    string `json:"dedup_window"`
	MaxMessageSize uint32 `json:"max_message_size"`
}

func viewSettings(s *api.Settings) settingsView {
	return settingsView{
		Fragments:      s.GetFragments(),
		Lock:           api.FormatDuration(s.GetLockDuration().AsDuration()),
		MaxDeliveries:  s.GetMaxDeliveries(),
		DedupWindow:    api.FormatDuration(s.GetDedupWindow().AsDuration()),
		MaxMessageSize: s.GetMaxMessageBytes(),
	}
}

func (s settingsView) addTo(t *table) {
	t.add("Fragments:", s.Fragments)
	t.add("Lock:", s.Lock)
	t.add("Max deliveries:", s.MaxDeliveries)
	if s.DedupWindow == api.FormatDuration(0) {
		s.DedupWindow = "off"
	}
	t.add("Dedup window:", s.DedupWindow)
	t.add("Max message size:", humanize.IBytes(uint64(s.MaxMessageSize)))
}
