package routing

import (
	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// CheckReceiving says why a routing would break the order that a queue's or subscription's settings promise.
func CheckReceiving(stored *pb.Routing, settings *api.Settings) error {
	switch {
	case settings.GetSessions():
		return checkSessions(stored)
	case settings.GetOrderedByKey():
		return checkKeyOrder(stored)
	}
	return nil
}

// checkSessions says why a routing would not bring all of a session's messages to one fragment that is known from its id.
func checkSessions(stored *pb.Routing) error {
	const because = "sessions need all of a session's messages on one fragment that its id alone gives, and "
	switch t := New(stored); {
	case t.keyExpr != nil && t.keyExpr.BeyondSession() != "":
		return api.ErrInvalidArgument.Withf(because+"the key expression reads %s; it may read only key or sys.SessionId", t.keyExpr.BeyondSession())
	case t.regions.by != nil && t.regions.by.BeyondSession() != "":
		return api.ErrInvalidArgument.Withf(because+"region-by reads %s; have the id give the region, as split(key, '-', 1) does for eu-17", t.regions.by.BeyondSession())
	case t.SenderChooses():
		return api.ErrInvalidArgument.Withf(because+"the partitioner is %q", api.SenderChooses)
	case len(stored.Spreads) > 0:
		return api.ErrInvalidArgument.Withf(because+"the hot key %q is spread", stored.Spreads[0].Key)
	}
	return nil
}

// checkKeyOrder says why a key's messages would not be in one line. Under a spread by an expression, each value's are.
func checkKeyOrder(stored *pb.Routing) error {
	const because = "ordering by key needs a key's messages on one fragment, and "
	if stored.Partitioner == api.SenderChooses {
		return api.ErrInvalidArgument.Withf(because+"the partitioner is %q", api.SenderChooses)
	}
	for _, s := range stored.Spreads {
		if s.By == "" {
			return api.ErrInvalidArgument.Withf(because+"the hot key %q is spread without order; spread it by an expression", s.Key)
		}
	}
	return nil
}
