// Package console drives the web console in headless Chromium. It is a module of
// its own, so that the broker does not depend on a browser's driver.
package console

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/utils"
)

// patience is for a machine that is very busy.
const patience = time.Minute

// ErrNoBrowser means that neither Chromium nor Chrome is installed.
var ErrNoBrowser = errors.New("this needs Chromium or Chrome")

// Launch starts a browser that can reach only loopback, where every name under .test leads too.
func Launch() (_ *rod.Browser, stop func(), _ error) {
	program, found := launcher.LookPath()
	if !found {
		return nil, nil, ErrNoBrowser
	}
	process := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("no-proxy-server").Set("hide-scrollbars").
		Set("force-prefers-reduced-motion").
		Set("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	address, err := process.Launch()
	if err != nil {
		return nil, nil, err
	}
	browser := rod.New().ControlURL(address).NoDefaultDevice().
		Sleeper(func() utils.Sleeper { return utils.BackoffSleeper(10*time.Millisecond, 50*time.Millisecond, nil) })
	if err := browser.Connect(); err != nil {
		process.Kill()
		return nil, nil, err
	}
	return browser, func() {
		if browser.Close() != nil {
			process.Kill()
		}
		process.Cleanup()
	}, nil
}

// A Tab does what a person would, in the topmost dialog if one is open. Each step waits until it can be taken.
type Tab struct {
	*rod.Page
	// Fail is given a step that could not be taken, and does not return.
	Fail func(error)
}

const topmost = `([...document.querySelectorAll('dialog[open]')].at(-1) ?? document.body)`

func (t Tab) check(step string, err error) {
	if err != nil {
		t.Fail(fmt.Errorf("%s: %w; the page says:\n%s", step, err, t.Text()))
	}
}

// Text is all that the page says.
func (t Tab) Text() string { return t.MustEval(`() => document.body.innerText`).Str() }

// Until waits for a JavaScript function to give true. If the page is replaced under it, it asks the new one.
func (t Tab) Until(condition string, args ...any) {
	page := t.Timeout(patience)
	for {
		err := page.Wait(rod.Eval(condition, args...).ByPromise())
		if _, fromBrowser := errors.AsType[*cdp.Error](err); !fromBrowser {
			t.check(fmt.Sprint("waiting for ", condition, args), err)
			return
		}
	}
}

// settle waits for a frame and the work that follows it. Until then the
// browser may put off what the last key set going, such as a move of the focus.
func (t Tab) settle() {
	t.Until(`() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 0, true)))`)
}

// See waits for some texts, whatever their spacing.
func (t Tab) See(texts ...string) {
	for _, text := range texts {
		t.Until(`(text) => `+topmost+`?.innerText.replace(/\s+/g, ' ').includes(text) ?? false`, text)
	}
}

// Go opens an address in the console, such as "entities".
func (t Tab) Go(route string) { t.MustEval(`(route) => { location.hash = '#/' + route; }`, route) }

func (t Tab) find(selector, name string) *rod.Element {
	t.settle()
	element, err := t.Timeout(patience).ElementByJS(rod.Eval(`(selector, name) => [...`+topmost+`.querySelectorAll(selector)].find(
		(e) => !e.disabled && e.ariaDisabled !== 'true' && new RegExp(name).test((e.ariaLabel ?? (e.labels?.[0] ?? e).textContent).trim())) ?? null`,
		selector, "^"+regexp.QuoteMeta(name)+"$"))
	t.check("finding "+name, err)
	return element
}

// Press takes the focus to the first button or link of a name, and presses Enter.
// Unlike a click, that cannot miss when the page moves.
func (t Tab) Press(name string) {
	_, err := t.find("button, a", name).Eval(`() => this.focus()`)
	t.check("pressing "+name, err)
	t.Type(input.Enter)
}

// Fill replaces the text of the field that has a label.
func (t Tab) Fill(label, text string) {
	_, err := t.find("input, textarea", label).Eval(`() => { this.focus(); this.select(); }`)
	t.check("filling "+label, errors.Join(err, t.InsertText(text)))
}

// Choose picks an option, by its text, of the list that has a label.
func (t Tab) Choose(label, option string) {
	_, err := t.find("select", label).Eval(`(text) => {
		this.value = [...this.options].find((option) => option.text === text).value;
		this.dispatchEvent(new Event('change'));
	}`, option)
	t.check("choosing "+option, err)
}

// Type presses keys in turn.
func (t Tab) Type(keys ...input.Key) { t.check("typing", t.Keyboard.Type(keys...)) }
