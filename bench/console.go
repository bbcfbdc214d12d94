package main

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

var consoleTime = metric{"the console's first page", "s"}

// openConsole makes the calls of the console's overview, one after another, as the page does.
func (t *trial) openConsole() (answers []byte, _ error) {
	for _, call := range []struct{ method, path, body string }{
		{http.MethodGet, "/", ""},
		{http.MethodGet, "/api/caller", ""},
		{http.MethodPost, "/api/GetVersion", `{}`},
		{http.MethodPost, "/api/ListStats", `{"order":"STATS_ORDER_RATE","limit":7}`},
		{http.MethodPost, "/api/ListStats", `{"order":"STATS_ORDER_DEAD_LETTERS","limit":10}`},
	} {
		request, err := http.NewRequestWithContext(t.ctx, call.method, "http://"+loopback(t.server.ports.admin)+call.path, strings.NewReader(call.body))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		answer, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return nil, err
		}
		answers = append(answers, answer...)
	}
	return answers, nil
}
