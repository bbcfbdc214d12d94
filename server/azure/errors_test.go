package azure

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

func TestAnUnknownOutcomeIsNeverAPlainRefusal(t *testing.T) {
	for _, err := range []*api.Error{api.ErrEntityFull, api.ErrNotFound, api.ErrStoreUnavailable} {
		assert.Equal(t, timedOut, linkError(err.Unsure()).Condition, err.Code)
	}
}

func TestAPartlyStoredBatchIsNotRetried(t *testing.T) {
	failed := &api.SendResult{Error: api.ErrStoreUnavailable}
	assert.Equal(t, serverBusy, linkError(sendError([]*api.SendResult{failed, failed})).Condition)
	partly := linkError(sendError([]*api.SendResult{failed, {}}))
	assert.Equal(t, amqp.NotAllowed, partly.Condition)
	assert.Contains(t, partly.Description, "1 of the batch's 2")
}
