package filter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/busd/busd/api"
)

// MaxJSONBytes is how far json() reads into a body, over all its calls in one expression.
const MaxJSONBytes = MaxSteps * jsonBytesPerStep

const jsonBytesPerStep = 16

// A jsonField is json('a.b'). It reads the body only as far as the field.
type jsonField struct {
	source
	path []string
}

func (p *parser) jsonField(start int) expression {
	p.keys.usage = "json('customer.id')"
	at := p.token.start
	path := strings.Split(strings.TrimPrefix(p.textArgument(), "$."), ".")
	if slices.ContainsFunc(path, func(name string) bool { return name == "" || strings.ContainsAny(name, "[]") }) {
		p.refuse(at, "a path is names and positions with dots between them, as in 'lines.0.sku'")
	}
	p.expectArgument(p.accept(")"), `")"`)
	f := &jsonField{p.since(start), path}
	p.keys.reads.note(f, false)
	return f
}

type jsonReader struct {
	jsontext.Decoder
	body bytes.Buffer // which the decoder reads in place
}

var jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}

func (r *jsonReader) open(body []byte) {
	r.body = *bytes.NewBuffer(body)
	r.Reset(&r.body, jsontext.AllowDuplicateNames(true)) // the first counts
}

func (f *jsonField) eval(e *env) (value, error) {
	body := bytes.TrimPrefix(e.Message.Body, []byte("\uFEFF"))
	if len(body) == 0 {
		return value{kind: null}, nil
	}
	within := min(len(body), (MaxSteps-e.steps)*jsonBytesPerStep)
	r := jsonReaders.Get().(*jsonReader)
	defer jsonReaders.Put(r)
	defer r.open(nil)
	r.open(body[:within:within])
	v, err := r.find(f.path)
	e.steps += int(r.InputOffset()) / jsonBytesPerStep
	if within < len(body) && (int(r.InputOffset()) == within || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)) {
		err = fmt.Errorf("the body is %s; put the field first", api.OverLimit(len(body), MaxJSONBytes))
	} else if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("the body is not JSON at byte %d: %w", bad.ByteOffset+1, bad.Err)
	} else if errors.Is(err, io.EOF) {
		return value{kind: null}, nil
	}
	if err != nil {
		return v, fmt.Errorf("%v: %w", f.source, err)
	}
	return v, nil
}

func (r *jsonReader) find(path []string) (value, error) {
	for _, step := range path {
		if found, err := r.enter(step); !found || err != nil {
			return value{kind: null}, err
		}
	}
	token, err := r.ReadToken()
	if err != nil {
		return value{}, err
	}
	switch token.Kind() {
	case 'n':
		return value{kind: null}, nil
	case 't', 'f':
		return boolValue(token.Bool()), nil
	case '"':
		return textValue(token.String()), nil
	case '0':
		if v, err := toNumber(token.String()); err == nil {
			return v, nil
		}
		return textValue(token.String()), nil // an id with many digits
	}
	return value{}, errors.New("it is an object or an array; name a field within it")
}

// enter moves into the next value, up to one of its members.
func (r *jsonReader) enter(step string) (found bool, _ error) {
	opening, err := r.ReadToken()
	switch kind := opening.Kind(); {
	case err != nil:
		return false, err
	case kind == '{':
		return r.member(step)
	case kind == '[':
		return r.element(step)
	case r.StackDepth() == 0:
		return false, errors.New("the body is not a JSON object or array")
	}
	return false, nil
}

func (r *jsonReader) member(name string) (found bool, _ error) {
	for r.PeekKind() != '}' {
		quoted, err := r.ReadValue()
		if err != nil {
			return false, err
		}
		var space [64]byte
		if text, _ := jsontext.AppendUnquote(space[:0], quoted); string(text) == name { // the decoder has checked it
			return true, nil
		}
		if err := r.SkipValue(); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (r *jsonReader) element(position string) (found bool, _ error) {
	left, err := strconv.ParseUint(position, 10, 32)
	if err != nil {
		return false, nil // a name, which no array has
	}
	for ; r.PeekKind() != ']'; left-- {
		if left == 0 {
			return true, nil
		}
		if err := r.SkipValue(); err != nil {
			return false, err
		}
	}
	return false, nil
}
