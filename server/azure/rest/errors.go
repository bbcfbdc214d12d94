package rest

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
)

// A refusal is an error that only HTTP has.
type refusal struct {
	status int
	detail string
}

func (r refusal) Error() string { return r.detail }

// statuses are Azure's. The SDKs retry 500 and 503.
var statuses = map[string]int{
	api.ErrInvalidArgument.Code:  http.StatusBadRequest,
	api.ErrNotAllowed.Code:       http.StatusBadRequest,
	api.ErrUnauthenticated.Code:  http.StatusUnauthorized,
	api.ErrTokenExpired.Code:     http.StatusUnauthorized,
	api.ErrPermissionDenied.Code: http.StatusUnauthorized,
	api.ErrLimitExceeded.Code:    http.StatusForbidden,
	api.ErrEntityFull.Code:       http.StatusForbidden,
	api.ErrDisabled.Code:         http.StatusForbidden,
	api.ErrNotFound.Code:         http.StatusNotFound,
	api.ErrLockLost.Code:         http.StatusNotFound,
	api.ErrAlreadyExists.Code:    http.StatusConflict,
	api.ErrTooLarge.Code:         http.StatusRequestEntityTooLarge,
}

func asRefusal(err error) refusal {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	e := api.AsError(err)
	r := refusal{http.StatusInternalServerError, e.Message}
	if e.Retryable {
		r.status = http.StatusServiceUnavailable
	}
	if e.OutcomeUnknown {
		r.detail += "; the request may have taken effect"
	}
	r.status = cmp.Or(statuses[e.Code], r.status)
	return r
}

func replyError(w http.ResponseWriter, err error) {
	r := asRefusal(err)
	replyXML(w, r.status, "application/xml", parent("Error", leaf("Code", strconv.Itoa(r.status)), leaf("Detail", r.detail)))
}

// unreadable words a failure to read a request's body.
func unreadable(format string, err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return api.ErrTooLarge.Withf("the body is larger than %s, which is the limit", humanize.IBytes(uint64(tooLarge.Limit)))
	}
	return api.ErrInvalidArgument.Withf("the body is not readable as %s: %.300v", format, err)
}
