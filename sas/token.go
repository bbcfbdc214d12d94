package sas

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/busd/busd/api"
)

// Scheme begins every token.
const Scheme = "SharedAccessSignature"

// latest is the end of the year 9999. A later expiry reads as this one, so that no sum overflows.
const latest = 253402300799

// Sign makes a token for a resource, which is a URI: see [Resource].
func Sign(keyName, secret, resource string, expires time.Time) string {
	sr, se := url.QueryEscape(resource), strconv.FormatInt(expires.Unix(), 10)
	sig := base64.StdEncoding.EncodeToString(signature(secret, sr, se))
	return Scheme + " sr=" + sr + "&sig=" + url.QueryEscape(sig) + "&se=" + se + "&skn=" + url.QueryEscape(keyName)
}

// Resource gives a URI for an entity or, for "", the namespace. Only its path has meaning.
func Resource(entity string) string { return "sb://busd/" + entity }

func signature(secret, sr, se string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(sr + "\n" + se))
	return mac.Sum(nil)
}

// A Token is what a token claims. It proves nothing until [Token.SignedWith] says so.
type Token struct {
	KeyName string
	// Resource is as it was signed, still encoded, and Path its path without outer slashes.
	Resource, Path string
	Expires        time.Time

	se        string
	signature []byte
}

func malformed(problem string) error {
	return api.ErrUnauthenticated.Withf("the token is malformed: %s", problem)
}

// Parse reads a token. Its fields may come in any order.
func Parse(text string) (*Token, error) {
	if len(text) > api.MaxTokenBytes {
		return nil, malformed("it is " + api.OverLimit(len(text), api.MaxTokenBytes))
	}
	scheme, rest, _ := strings.Cut(text, " ")
	if !strings.EqualFold(scheme, Scheme) {
		return nil, malformed("it must begin with " + Scheme + " and a space")
	}
	var sr, sig, se, skn string
	fields := map[string]*string{"sr": &sr, "sig": &sig, "se": &se, "skn": &skn}
	for field := range strings.SplitSeq(strings.TrimSpace(rest), "&") {
		name, value, _ := strings.Cut(field, "=")
		if into := fields[name]; into != nil {
			if *into != "" {
				return nil, malformed("it has " + name + " twice")
			}
			*into = value
		}
	}
	if sr == "" || sig == "" || se == "" || skn == "" {
		return nil, malformed("it needs sr, sig, se and skn")
	}

	resource, srErr := url.QueryUnescape(sr)
	name, sknErr := url.QueryUnescape(skn)
	encoded, sigErr := url.PathUnescape(sig) // so that a + that was left as it is stays one
	if srErr != nil || sknErr != nil || sigErr != nil {
		return nil, malformed("it has a bad %-escape")
	}
	signature, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, malformed("sig is not base64")
	}
	seconds, err := strconv.ParseUint(se, 10, 64)
	if err != nil {
		return nil, malformed("se is not a time in Unix seconds")
	}
	expires := time.Unix(int64(min(seconds, latest)), 0)
	return &Token{KeyName: name, Resource: sr, Path: pathOf(resource), Expires: expires, se: se, signature: signature}, nil
}

// pathOf drops the scheme, host and query. Clients differ in all three, and some give no scheme.
func pathOf(resource string) string {
	resource, _, _ = strings.Cut(resource, "?")
	if _, rest, ok := strings.Cut(resource, "://"); ok {
		resource = rest
	}
	_, path, _ := strings.Cut(resource, "/")
	return strings.Trim(path, "/")
}

// SignedWith reports whether a secret made the token.
func (t *Token) SignedWith(secret string) bool {
	return hmac.Equal(t.signature, signature(secret, t.Resource, t.se))
}
