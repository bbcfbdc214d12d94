package description

import "github.com/busd/busd/api"

// A CorrelationField is one that a correlation filter can test, under Azure's name.
type CorrelationField struct {
	Name  string
	Value **string
}

// CorrelationFields lists a filter's fields in Azure's order.
func CorrelationFields(c *api.CorrelationFilter) []CorrelationField {
	return []CorrelationField{
		{"CorrelationId", &c.CorrelationId}, {"MessageId", &c.MessageId}, {"To", &c.To}, {"ReplyTo", &c.ReplyTo},
		{"Label", &c.Subject}, {"SessionId", &c.SessionId}, {"ReplyToSessionId", &c.ReplyToSessionId}, {"ContentType", &c.ContentType},
	}
}
