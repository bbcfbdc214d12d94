package rest

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
)

// An operation is what a request asks for, and the right that it needs on the call's entity.
type operation struct {
	right api.Right
	run   func(*call) error
	// audit words a change for the log.
	audit string
}

// A route is the operations on the paths of one form. Its pattern can name the call's entity, subqueue and item.
type route struct {
	pattern *regexp.Regexp
	methods map[string]operation
	// messages marks sending, receiving and settling.
	messages bool
}

const (
	send, listen, manage = access.Send, access.Listen, access.Manage

	subscriptionPath = `(?<entity>.+/subscriptions/[^/]+)`
	messagesPath     = `(?<address>(?<entity>[^$]+)(?<subqueue>/\$DeadLetterQueue|/\$Transfer/\$DeadLetterQueue)?)/messages`
)

func pattern(text string) *regexp.Regexp { return regexp.MustCompile(`(?is)^` + text + `$`) }

func listing(kind api.Kind, title string) map[string]operation {
	return map[string]operation{http.MethodGet: {right: manage, run: func(c *call) error { return c.listEntities(kind, title) }}}
}

var (
	putRule = operation{listen, (*call).putRule, "PutRule"}

	// specialRoutes are tried in order. All but the first three have paths that could also be an entity's name.
	specialRoutes = []route{
		{pattern: pattern(`\$namespaceinfo`), methods: map[string]operation{http.MethodGet: {right: manage, run: (*call).getNamespace}}},
		{pattern: pattern(`\$resources/queues`), methods: listing(queue, "Queues")},
		{pattern: pattern(`\$resources/topics`), methods: listing(topic, "Topics")},
		{pattern: pattern(messagesPath), messages: true, methods: map[string]operation{http.MethodPost: {right: send, run: (*call).send}}},
		{pattern: pattern(subscriptionPath + `/rules`), methods: map[string]operation{
			http.MethodGet: {right: listen, run: (*call).listRules},
			http.MethodPut: putRule,
		}},
		{pattern: pattern(subscriptionPath + `/rules/(?<item>[^/]+)`), methods: map[string]operation{
			http.MethodGet:    {right: listen, run: (*call).getRule},
			http.MethodPut:    putRule,
			http.MethodDelete: {listen, (*call).deleteRule, "DeleteRule"},
		}},
		{pattern: pattern(messagesPath + `/head`), messages: true, methods: map[string]operation{
			http.MethodPost:   {right: listen, run: func(c *call) error { return c.receive(false) }},
			http.MethodDelete: {right: listen, run: func(c *call) error { return c.receive(true) }},
		}},
		{pattern: pattern(messagesPath + `/.+/(?<item>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})`), messages: true, methods: map[string]operation{
			http.MethodDelete: {right: listen, run: func(c *call) error { return c.settle(api.Action_ACTION_COMPLETE) }},
			http.MethodPut:    {right: listen, run: func(c *call) error { return c.settle(api.Action_ACTION_ABANDON) }},
			http.MethodPost:   {right: listen, run: (*call).renew},
		}},
		{pattern: pattern(`(?<entity>.+)/subscriptions`), methods: listing(subscription, "Subscriptions")},
	}

	entityRoute = route{pattern: pattern(`(?<entity>.+)`), methods: map[string]operation{
		http.MethodGet:    {right: manage, run: (*call).getEntity},
		http.MethodPut:    {manage, (*call).putEntity, "PutEntity"},
		http.MethodDelete: {manage, (*call).deleteEntity, "DeleteEntity"},
	}}

	subqueues = map[string]api.Subqueue{
		"/$deadletterqueue":           api.Subqueue_SUBQUEUE_DEAD_LETTER,
		"/$transfer/$deadletterqueue": api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER,
	}
)

// isAdmin reports whether the request is as the admin clients make them.
func (c *call) isAdmin() bool { return c.query.Has("api-version") }

// namesEntity decides for a path that could be either, such as that of a queue called a/messages/head.
func (c *call) namesEntity() bool {
	if !c.isAdmin() || c.Method == http.MethodPost || c.query.Has("$skip") || c.query.Has("$top") {
		return false
	}
	// A name that is not found costs a call to the catalog's leader, which no stranger may cause.
	return slices.ContainsFunc(specialRoutes, func(r route) bool { return r.pattern.MatchString(c.path) }) &&
		c.Guard.Recognizes(c.Request, c.path) && c.Broker.Exists(anyKind, c.path)
}

// route finds the call's operation, and reads its path.
func (c *call) route() (operation, error) {
	routes := append(slices.Clip(specialRoutes), entityRoute)
	if c.namesEntity() {
		routes = []route{entityRoute}
	}
	var allowed []string
	for _, r := range routes {
		match := r.pattern.FindStringSubmatch(c.path)
		if match == nil {
			continue
		}
		op, has := r.methods[c.Method]
		if isEntry := strings.HasPrefix(c.Header.Get("Content-Type"), "application/atom+xml"); !has || r.messages && isEntry && c.Method == http.MethodPut {
			if allowed = slices.AppendSeq(allowed, maps.Keys(r.methods)); r.messages && c.Method == http.MethodGet && !c.isAdmin() {
				break // or the empty feed of a missing entity would pass for an empty queue
			}
			continue
		}
		part := func(name string) string {
			if i := r.pattern.SubexpIndex(name); i >= 0 {
				return match[i]
			}
			return ""
		}
		c.entity, c.item, c.address, c.messages = part("entity"), part("item"), part("address"), r.messages
		c.subqueue = subqueues[strings.ToLower(part("subqueue"))]
		return op, nil
	}
	slices.Sort(allowed)
	c.w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	return operation{}, refusal{http.StatusMethodNotAllowed, c.Method +
		" is not an operation on this path; send with POST /ENTITY/messages, and receive with POST or DELETE /ENTITY/messages/head"}
}
