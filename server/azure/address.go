package azure

import (
	"net/url"
	"strings"

	"github.com/busd/busd/api"
)

const cbsNode, managementNode = "$cbs", "$management"

var subqueuePaths = [...]string{
	api.Subqueue_SUBQUEUE_DEAD_LETTER: "/$DeadLetterQueue", api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER: "/$Transfer/$DeadLetterQueue",
}

// An address is what a link attaches to.
type address struct {
	entity   string
	subqueue api.Subqueue
	// node is cbsNode, managementNode or empty.
	node string
}

// parseAddress reads a path, which some SDKs escape or put in a URL.
func parseAddress(text string) (a address) {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		_, text, _ = strings.Cut(rest, "/")
	}
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	path := "/" + strings.Trim(text, "/")
	cut := func(suffix string) bool {
		end := len(path) - len(suffix)
		found := end >= 0 && strings.EqualFold(path[end:], suffix)
		if found {
			path = path[:end]
		}
		return found
	}
	switch {
	case strings.EqualFold(path, "/"+cbsNode):
		return address{node: cbsNode}
	case cut("/" + managementNode):
		a.node = managementNode
	}
	switch {
	case cut(subqueuePaths[api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER]):
		a.subqueue = api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER
	case cut(subqueuePaths[api.Subqueue_SUBQUEUE_DEAD_LETTER]):
		a.subqueue = api.Subqueue_SUBQUEUE_DEAD_LETTER
	}
	a.entity = strings.TrimPrefix(path, "/")
	return a
}

// path is the address as a token covers it.
func (a address) path() string {
	return strings.Trim(a.entity+subqueuePaths[a.subqueue]+"/"+a.node, "/")
}

// checkMain refuses a dead-letter queue.
func (a address) checkMain(action string) error {
	if a.subqueue != api.Subqueue_SUBQUEUE_MAIN {
		return api.ErrNotAllowed.Withf("cannot %s a dead-letter queue of %q", action, a.entity)
	}
	return nil
}
