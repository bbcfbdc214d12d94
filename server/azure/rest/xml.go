package rest

import (
	"bufio"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/busd/busd/api"
)

const (
	maxXMLBytes    = 1 << 20
	maxXMLDepth    = 32
	maxXMLElements = 20_000

	instanceNamespace = "http://www.w3.org/2001/XMLSchema-instance"
)

// An element is XML that has been read or is to be written. One that has been read
// goes by its local name, since the SDKs disagree on prefixes and order.
type element struct {
	name       string
	attributes []xml.Attr
	text       string
	children   []*element
}

func leaf(name, text string) *element { return &element{name: name, text: text} }

// parent skips the children that are nil.
func parent(name string, children ...*element) *element {
	return (&element{name: name}).add(children...)
}

func (e *element) add(children ...*element) *element {
	for _, child := range children {
		if child != nil {
			e.children = append(e.children, child)
		}
	}
	return e
}

func (e *element) with(attribute, value string) *element {
	e.attributes = append(e.attributes, xml.Attr{Name: xml.Name{Local: attribute}, Value: value})
	return e
}

// all, child and value take nil as an element that is absent.
func (e *element) all() []*element {
	if e == nil {
		return nil
	}
	return e.children
}

// child is nil for one that is marked so, too.
func (e *element) child(name string) *element {
	for _, child := range e.all() {
		if child.name == name && !child.isNil() {
			return child
		}
	}
	return nil
}

func (e *element) value() string {
	if e == nil {
		return ""
	}
	return e.text
}

// instance reads an attribute of XML Schema's, whose prefix some clients forget to declare.
func (e *element) instance(name string) string {
	for _, a := range e.attributes {
		if a.Name.Local == name && a.Name.Space != "" && a.Name.Space != "xmlns" {
			return a.Value
		}
	}
	return ""
}

func (e *element) isNil() bool { return e.instance("nil") == "true" }

func (e *element) schemaType() string {
	name := e.instance("type")
	return name[strings.IndexByte(name, ':')+1:]
}

// readXML reads one document. It defines no entities, so none can be expanded.
func readXML(r io.Reader) (*element, error) {
	decoder := xml.NewDecoder(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = func(name string, decoded io.Reader) (io.Reader, error) {
		if strings.EqualFold(name, "utf-16") { // by its byte-order mark, or .NET has only called it so
			return decoded, nil
		}
		return nil, errors.New("write it in UTF-8")
	}
	document := &element{}
	open, text := []*element{document}, []byte(nil)
	for elements := 0; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(document.children) == 1 {
			return document.children[0], nil
		} else if errors.Is(err, io.EOF) {
			return nil, api.ErrInvalidArgument.Withf("the body must be one XML element, an Atom entry")
		} else if err != nil {
			return nil, unreadable("XML", err)
		}
		switch top := open[len(open)-1]; token := token.(type) {
		case xml.Directive:
			return nil, api.ErrInvalidArgument.Withf("the XML cannot have a DOCTYPE or define entities")
		case xml.StartElement:
			if elements++; len(open) > maxXMLDepth || elements > maxXMLElements {
				return nil, api.ErrInvalidArgument.Withf("the XML can have %d elements, nested %d deep", maxXMLElements, maxXMLDepth)
			}
			e := &element{name: token.Name.Local, attributes: token.Attr}
			top.add(e)
			open, text = append(open, e), text[:0]
		case xml.CharData:
			text = append(text, token...)
		case xml.EndElement:
			if len(top.children) == 0 {
				top.text = string(text)
			}
			open = open[:len(open)-1]
		}
	}
}

// needless are the escapes that an element's text can do without. JavaScript's SDK leaves
// numeric ones as they are, and would spoil every filter with a quote in it.
var needless = strings.NewReplacer("&#34;", `"`, "&#39;", "'", "&#xA;", "\n", "&#x9;", "\t")

// write escapes all text, and puts U+FFFD for a character that XML cannot hold. It
// never closes an element in its opening tag, which .NET fails on in a feed.
func (e *element) write(w *bufio.Writer) {
	_, _ = w.WriteString("<" + e.name)
	for _, a := range e.attributes {
		_, _ = w.WriteString(" " + a.Name.Local + `="`)
		_ = xml.EscapeText(w, []byte(a.Value))
		_ = w.WriteByte('"')
	}
	_ = w.WriteByte('>')
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(e.text))
	_, _ = needless.WriteString(w, escaped.String())
	for _, child := range e.children {
		child.write(w)
	}
	_, _ = w.WriteString("</" + e.name + ">")
}

func replyXML(w http.ResponseWriter, status int, contentType string, e *element) {
	w.Header().Set("Content-Type", contentType+";charset=utf-8")
	w.WriteHeader(status)
	buffered := bufio.NewWriter(w)
	e.write(buffered)
	_ = buffered.Flush() // it fails only if the caller has gone
}
