package rest

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/busd/busd/api"
)

const (
	atomNamespace = "http://www.w3.org/2005/Atom"
	busNamespace  = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"

	defaultPage, maxPage = 100, 1000
)

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// url is where the caller reaches a path.
func (c *call) url(path string, query url.Values) string {
	u := url.URL{Scheme: "http", Host: c.Host, Path: "/" + path, RawQuery: query.Encode()}
	if c.conn.Encrypted() {
		u.Scheme = "https"
	}
	return u.String()
}

// readEntry returns the description that an entry holds.
func (c *call) readEntry() (*element, error) {
	entry, err := readXML(http.MaxBytesReader(c.w, c.Body, maxXMLBytes))
	if err != nil {
		return nil, err
	}
	if err := c.grant.Lapsed(); err != nil {
		return nil, err
	}
	if content := entry.child("content").all(); len(content) == 1 {
		return content[0], nil
	}
	return nil, api.ErrInvalidArgument.Withf("the body must be an Atom entry whose content is one description")
}

// entry wraps a description. JavaScript's SDK takes the names from the path.
func (c *call) entry(path, title string, updated time.Time, description *element) *element {
	description.with("xmlns", busNamespace).with("xmlns:i", instanceNamespace)
	return parent("entry",
		leaf("id", c.url(path, nil)),
		leaf("title", title).with("type", "text"),
		leaf("updated", formatTime(updated)),
		parent("link").with("rel", "self").with("href", c.url(path, nil)),
		parent("content", description).with("type", "application/xml"),
	)
}

func (c *call) reply(status int, document *element) {
	replyXML(c.w, status, "application/atom+xml;type="+document.name, document.with("xmlns", atomNamespace))
}

// feed has no entries yet.
func (c *call) feed(title string) *element {
	self := c.url(strings.TrimPrefix(c.URL.Path, "/"), c.query)
	return parent("feed",
		leaf("title", title).with("type", "text"),
		leaf("id", self),
		leaf("updated", formatTime(c.Clock.Now())),
		parent("link").with("rel", "self").with("href", self),
	)
}

// number reads a parameter of the query.
func (c *call) number(name string, absent, least, most int) (int, error) {
	if !c.query.Has(name) {
		return absent, nil
	}
	n, err := strconv.Atoi(c.query.Get(name))
	if err != nil || n < least || n > most {
		return 0, api.ErrInvalidArgument.Withf("%s is %.40q, and must be a whole number from %d to %d", name, c.query.Get(name), least, most)
	}
	return n, nil
}

// replyPage answers with the page that $skip and $top choose. Some SDKs take a short
// page for the last, so a $top that is too large is refused and not cut.
func replyPage[T any](c *call, title string, items []T, entry func(T) (*element, error)) error {
	skip, err := c.number("$skip", 0, 0, 1<<30)
	if err != nil {
		return err
	}
	top, err := c.number("$top", defaultPage, 1, maxPage)
	if err != nil {
		return err
	}
	var entries []*element
	for ; skip < len(items) && len(entries) < top; skip++ {
		e, err := entry(items[skip])
		if err != nil {
			return err
		}
		if e != nil { // else it has just been deleted
			entries = append(entries, e)
		}
	}
	feed := c.feed(title)
	if skip < len(items) {
		next := url.Values{"$skip": {strconv.Itoa(skip)}, "$top": {strconv.Itoa(top)}, "api-version": c.query["api-version"]}
		feed.add(parent("link").with("rel", "next").with("href", c.url(strings.TrimPrefix(c.URL.Path, "/"), next)))
	}
	c.reply(http.StatusOK, feed.add(entries...))
	return nil
}
