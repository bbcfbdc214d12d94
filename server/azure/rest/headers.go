package rest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/api/valuejson"
)

// A message's properties as headers.

const (
	fieldsHeader = "BrokerProperties"
	// exactHeader is busd's own. It holds, as JSON, the properties that a header of their own cannot carry exactly.
	exactHeader = "ExactProperties"
)

// The headers that mean something to HTTP, a proxy, a browser or this API. A family has each name that goes on after a dash.
var (
	reservedFamilies = strings.Fields(`accept access-control content cross-origin if proxy sec upgrade x-accel x-content x-forwarded x-ms`)
	reservedNames    = strings.Fields(`age allow alt-svc cache-control clear-site-data connection cookie date dnt etag expect expires
		forwarded host keep-alive last-modified link location max-forwards nel origin pragma range referer refresh report-to retry-after
		server set-cookie set-cookie2 strict-transport-security te trailer transfer-encoding user-agent vary via warning www-authenticate
		http2-settings x-real-ip x-sendfile x-frame-options ` + strings.ToLower(fieldsHeader+" "+exactHeader))
)

// reserved reports whether a header is one of those. None becomes a property, and no property becomes one.
func reserved(name string) bool {
	name = strings.ToLower(name)
	inFamily := func(family string) bool {
		rest, begins := strings.CutPrefix(name, family)
		return begins && (rest == "" || rest[0] == '-')
	}
	return slices.ContainsFunc(reservedFamilies, inFamily) || slices.Contains(reservedNames, name) || strings.HasSuffix(name, "authorization")
}

func readJSON[T any](what string, text []byte, into *T) error {
	if err := json.Unmarshal(text, into, json.MatchCaseInsensitiveNames(true)); err != nil {
		return api.ErrInvalidArgument.Withf("%s is not the JSON that it should be: %.300v", what, err)
	}
	return nil
}

// readJSONHeader leaves into alone if there is no such header.
func readJSONHeader[T any](h http.Header, name string, into *T) error {
	if text := strings.Join(h.Values(name), ","); text != "" {
		return readJSON("the header "+name, []byte(text), into)
	}
	return nil
}

// headerJSON keeps to printable ASCII, which every client reads the same way.
func headerJSON[T any](value T) string {
	text, _ := json.Marshal(value, json.Deterministic(true)) // the broker has checked the text
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit <= '~' {
			ascii.WriteByte(byte(unit))
		} else {
			_, _ = fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}

// readProperties takes the names as the caller spelled them, by their canonical form.
func readProperties(h http.Header, spellings map[string]string) (map[string]*api.Value, error) {
	var exact map[string]valuejson.Property
	if err := readJSONHeader(h, exactHeader, &exact); err != nil {
		return nil, err
	}
	properties, h := valuesOf(exact), maps.Clone(h)
	for name := range exact {
		h.Del(name)
	}
	for name, values := range h {
		if reserved(name) {
			continue
		}
		if spelled, known := spellings[name]; known {
			name = spelled
		}
		if len(values) > 1 {
			return nil, api.ErrInvalidArgument.Withf("the header %.130s is given twice, and a property has one value", name)
		}
		var err error
		if properties[name], err = parseHeaderValue(values[0]); err != nil {
			return nil, api.ErrInvalidArgument.Withf("the header %.130s: %v; put text in double quotes", name, err)
		}
	}
	return properties, nil
}

func valuesOf(properties map[string]valuejson.Property) map[string]*api.Value {
	values := make(map[string]*api.Value, len(properties))
	for name, p := range properties {
		if values[name] = p.Value; p.Value == nil {
			values[name] = &api.Value{}
		}
	}
	return values
}

// parseHeaderValue follows Azure: quotes hold text or an HTTP date, and numbers and booleans have none.
func parseHeaderValue(text string) (*api.Value, error) {
	if len(text) < 2 || text[0] != '"' || text[len(text)-1] != '"' {
		return api.ParseValue(valuejson.ImpliedType(text), text)
	}
	var quoted string
	if json.Unmarshal([]byte(text), &quoted) != nil {
		quoted = text[1 : len(text)-1]
	}
	if t, err := time.Parse(http.TimeFormat, quoted); err == nil {
		return api.ValueOf(t), nil
	}
	return api.ValueOf(quoted), nil
}

func formatHeaderValue(value *api.Value) string {
	switch typeName, text := api.FormatValue(value); {
	case typeName == "timestamp":
		return headerJSON(httpTime(value.GetTimestamp().AsTime()))
	case typeName == "double" && valuejson.ImpliedType(text) == "int64":
		return text + ".0"
	case slices.Contains([]string{"string", "char", "uri", "binary"}, typeName) || valuejson.ImpliedType(text) == "string":
		return headerJSON(text)
	default:
		return text
	}
}

func writeProperties(h http.Header, properties map[string]*api.Value) {
	exact, alike := map[string]*api.Value{}, map[string]int{}
	for name := range properties {
		alike[strings.ToLower(name)]++
	}
	for name, value := range properties {
		if value.GetKind() == nil || alike[strings.ToLower(name)] > 1 || !httpguts.ValidHeaderFieldName(name) || reserved(name) {
			exact[name] = value
			continue
		}
		text := formatHeaderValue(value)
		h[name] = []string{text} // not by Set, which would change the name's case
		if again, _ := parseHeaderValue(text); !proto.Equal(again, value) {
			exact[name] = value
		}
	}
	if len(exact) > 0 {
		h[exactHeader] = []string{headerJSON(valuejson.View(exact))}
	}
}
