package filter

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	quotedNameToken
	textToken
	numberToken
	parameterToken
	symbolToken
)

type token struct {
	kind       tokenKind
	text       string // without quotes or @
	start, end int
}

var (
	numberPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)
	symbolPattern = regexp.MustCompile(`^(<>|!=|<=|>=|[-+*/%=<>(),;.])`)
)

// scan reads the token that follows an offset.
func (p *parser) scan(offset int) token {
	rest := strings.TrimLeftFunc(p.text[offset:], unicode.IsSpace)
	start := len(p.text) - len(rest)
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return token{endToken, "", start, start}
	case first == '\'':
		return p.scanQuoted(textToken, start, "'")
	case first == '"':
		return p.scanQuoted(quotedNameToken, start, `"`)
	case first == '[':
		return p.scanQuoted(quotedNameToken, start, "]")
	case first == '@':
		name := leadingWord(rest[1:])
		return token{parameterToken, name, start, start + 1 + len(name)}
	case first == '_' || unicode.IsLetter(first):
		word := leadingWord(rest)
		if p.keys != nil && p.keys.fragments == 0 {
			word = leadingName(rest)
		}
		return token{wordToken, word, start, start + len(word)}
	}
	if number := numberPattern.FindString(rest); number != "" {
		if tail := leadingWord(rest[len(number):]); tail != "" {
			p.refuse(start, "%.40q is not a number", number+tail)
		}
		return token{numberToken, number, start, start + len(number)}
	}
	symbol := symbolPattern.FindString(rest)
	if symbol == "" {
		p.refuse(start, "unexpected character %q", first)
	}
	return token{symbolToken, symbol, start, start + len(symbol)}
}

func leadingWord(text string) string {
	rest := strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark)
	})
	return text[:len(text)-len(rest)]
}

// leadingName takes tenant-id for one name. As a subtraction it would be null, and no message would have a key.
func leadingName(text string) string {
	end := len(leadingWord(text))
	for strings.HasPrefix(text[end:], "-") && leadingWord(text[end+1:]) != "" {
		end += 1 + len(leadingWord(text[end+1:]))
	}
	return text[:end]
}

// scanQuoted reads up to a closing mark that is not doubled.
func (p *parser) scanQuoted(kind tokenKind, start int, mark string) token {
	for end := start + 1; ; end++ {
		length := strings.Index(p.text[end:], mark)
		if length < 0 {
			p.refuse(start, "this %c has no closing %s", p.text[start], mark)
		}
		if end += length + 1; !strings.HasPrefix(p.text[end:], mark) {
			return token{kind, strings.ReplaceAll(p.text[start+1:end-1], mark+mark, mark), start, end}
		}
	}
}
