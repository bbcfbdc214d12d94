package rest

import (
	"errors"
	"net/http"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/description"
)

const (
	anyKind      = api.Kind_KIND_UNSPECIFIED
	queue        = api.Kind_KIND_QUEUE
	topic        = api.Kind_KIND_TOPIC
	subscription = api.Kind_KIND_SUBSCRIPTION
)

var descriptionKinds = map[string]api.Kind{"QueueDescription": queue, "TopicDescription": topic, "SubscriptionDescription": subscription}

func (c *call) getNamespace() error {
	info := parent("NamespaceInfo",
		leaf("CreatedTime", formatTime(c.started)), leaf("MessagingSKU", "Standard"), leaf("ModifiedTime", formatTime(c.started)),
		leaf("Name", "busd"), leaf("NamespaceType", "Messaging"))
	c.reply(http.StatusOK, c.entry("$namespaceinfo", "busd", c.started, info))
	return nil
}

func (c *call) getEntity() error {
	e, err := c.Broker.GetEntity(anyKind, c.entity)
	if _, _, isSubscription := api.SplitSubscription(c.entity); errors.Is(err, api.ErrNotFound) && !isSubscription {
		c.reply(http.StatusOK, c.feed("Publicly Listed Services")) // which is how Azure says so, and the SDKs know it
		return nil
	} else if err != nil {
		return err
	}
	return c.replyEntity(http.StatusOK, e)
}

func (c *call) replyEntity(status int, e *api.Entity) error {
	entry, err := c.entityEntry(e)
	if err == nil {
		c.reply(status, entry)
	}
	return err
}

// listEntities lists a kind, and for subscriptions those of the call's topic.
func (c *call) listEntities(kind api.Kind, title string) error {
	names, err := c.Broker.EntityNames(kind, c.entity)
	if err != nil {
		return err
	}
	return replyPage(c, title, names, func(name string) (*element, error) {
		e, err := c.Broker.GetEntity(kind, name)
		if errors.Is(err, api.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return c.entityEntry(e)
	})
}

func (c *call) isUpdate() bool { return c.Header.Get("If-Match") != "" }

func (c *call) putEntity() error {
	body, err := c.readEntry()
	if err != nil {
		return err
	}
	kind, known := descriptionKinds[body.name]
	if !known {
		return api.ErrInvalidArgument.Withf("%.130q is not a QueueDescription, TopicDescription or SubscriptionDescription", body.name)
	}
	keys, err := readKeys(kind, body.child("AuthorizationRules"))
	if err != nil {
		return err
	}
	given := description.Description{}
	for _, property := range description.Properties(kind) {
		if child := body.child(property.Name); child != nil {
			given[property.Name] = child.text
		}
	}
	var e *api.Entity
	status := http.StatusOK
	if c.isUpdate() {
		e, err = c.updateEntity(kind, given)
	} else {
		status = http.StatusCreated
		e, err = c.createEntity(kind, given, body.child("DefaultRuleDescription"))
	}
	if err != nil {
		return err
	}
	if err := c.replaceKeys(e.Name, keys); err != nil {
		return api.AsError(err).Withf("the %s is saved, but not all of its authorization rules; update it again: %v", kind.Noun(), err)
	}
	return c.replyEntity(status, e)
}

func (c *call) createEntity(kind api.Kind, given description.Description, firstRule *element) (*api.Entity, error) {
	settings, mistakes := given.Settings(kind)
	if err := c.checkSettings(settings, mistakes); err != nil {
		return nil, err
	}
	request := &api.CreateEntityRequest{Name: c.entity, Kind: kind, Settings: settings}
	if firstRule != nil {
		rule, err := readRule(firstRule)
		if err != nil {
			return nil, err
		}
		request.Rules = []*api.Rule{rule}
	}
	return c.Broker.CreateEntity(request)
}

func (c *call) updateEntity(kind api.Kind, given description.Description) (*api.Entity, error) {
	old, err := c.Broker.GetEntity(kind, c.entity)
	if err != nil {
		return nil, err
	}
	settings, mistakes := given.Changes(old)
	if err := c.checkSettings(settings, mistakes); err != nil {
		return nil, err
	}
	return c.Broker.UpdateEntity(&api.UpdateEntityRequest{Name: c.entity, Kind: kind, Settings: settings})
}

func (c *call) checkSettings(s *api.Settings, mistakes []description.Mistake) error {
	if len(mistakes) > 0 {
		texts := make([]string, len(mistakes))
		for i, m := range mistakes {
			texts[i] = m.String()
		}
		return api.ErrInvalidArgument.Withf("%s", strings.Join(texts, "; "))
	}
	if err := c.mayForward(s.GetForwardTo(), "ServiceBusSupplementaryAuthorization"); err != nil {
		return err
	}
	return c.mayForward(s.GetForwardDeadLettersTo(), "ServiceBusDlqSupplementaryAuthorization")
}

func (c *call) deleteEntity() error {
	_, err := c.Broker.DeleteEntity(anyKind, c.entity)
	return err
}
