package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// A settingsView has the settings of an entity's kind, each named and spelled as its flag is.
type settingsView []settingView

type settingView struct {
	name string
	json jsontext.Token
	text string
	// list, if set, takes the place of json.
	list jsontext.Value
}

func viewSettings(s *api.Settings) settingsView {
	return slices.Concat(
		viewSetting("fragments", s.Fragments, showCount),
		viewSetting("sessions", s.Sessions, showSwitch),
		viewSetting("ordered_by_key", s.OrderedByKey, showSwitch),
		viewDuration("lock", s.LockDuration),
		viewSetting("max_deliveries", s.MaxDeliveries, showCount),
		viewDuration("dedup_window", s.DedupWindow),
		viewSetting("max_message_size", s.MaxMessageBytes, showSize),
		viewSetting("max_size", s.MaxSizeBytes, showSize),
		viewDuration("ttl", s.TimeToLive),
		viewDuration("retry_delay", s.RetryDelay),
		viewSetting("retry_factor", s.RetryFactor, showFraction),
		viewDuration("retry_max_delay", s.RetryMaxDelay),
		viewSetting("retry_jitter", s.RetryJitter, showFraction),
		viewSetting("dead_letter_on_expiry", s.DeadLetterOnExpiry, showSwitch),
		viewSetting("dead_letter_on_filter_error", s.DeadLetterOnFilterError, showSwitch),
		viewSetting("forward_to", s.ForwardTo, showText),
		viewSetting("forward_dead_letters_to", s.ForwardDeadLettersTo, showText),
		viewStrategy(s),
		viewDuration("auto_delete_on_idle", s.AutoDeleteOnIdle),
		viewSetting("status", new(status(s.GetStatus()).String()), showText),
		viewSetting("metadata", s.Metadata, showText),
	)
}

// viewSetting is empty for a setting that the kind does not have.
func viewSetting[T any](name string, value *T, show func(T) (jsontext.Token, string)) settingsView {
	if value == nil {
		return nil
	}
	token, text := show(*value)
	return settingsView{{name: name, json: token, text: text}}
}

func viewDuration(name string, d *durationpb.Duration) settingsView {
	if d == nil {
		return nil
	}
	text := api.FormatDuration(d.AsDuration())
	return settingsView{{name: name, json: jsontext.String(text), text: offUnless(d.AsDuration() > 0, text)}}
}

func showCount(n uint32) (jsontext.Token, string) { return showFraction(float64(n)) }
func showFraction(f float64) (jsontext.Token, string) {
	return jsontext.Float(f), jsontext.Float(f).String()
}
func showSwitch(on bool) (jsontext.Token, string)   { return jsontext.Bool(on), offUnless(on, "on") }
func showText(text string) (jsontext.Token, string) { return jsontext.String(text), cmp.Or(text, "-") }

func showSize[N uint32 | uint64](bytes N) (jsontext.Token, string) {
	return jsontext.Uint(uint64(bytes)), offUnless(bytes > 0, humanize.IBytes(uint64(bytes)))
}

func offUnless(on bool, text string) string {
	if on {
		return text
	}
	return off
}

func (v settingsView) MarshalJSONTo(e *jsontext.Encoder) error {
	err := e.WriteToken(jsontext.BeginObject)
	for _, s := range v {
		if err = cmp.Or(err, e.WriteToken(jsontext.String(s.name))); s.list != nil {
			err = cmp.Or(err, e.WriteValue(s.list))
		} else {
			err = cmp.Or(err, e.WriteToken(s.json))
		}
	}
	return cmp.Or(err, e.WriteToken(jsontext.EndObject))
}

// label turns a JSON key into the heading of a line.
func label(key string) string {
	if key == "ttl" {
		return "Time to live:"
	}
	return strings.ToUpper(key[:1]) + strings.ReplaceAll(key[1:], "_", " ") + ":"
}
