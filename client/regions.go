package client

import "github.com/busd/busd/api"

// Regions gives an entity its [Fragments] in each of these regions, and no message is then stored
// outside its own. Several need [RegionBy]. An update can add to them, by giving the whole list.
func Regions(names ...string) Setting {
	return func(c *choices) { c.Regions = &api.Regions{Items: names} }
}

// RegionBy names the property, or an expression like that of [KeyExpr], whose value
// is a message's region. It is fixed at creation.
func RegionBy(property string) Setting { return func(c *choices) { c.RegionBy = &property } }

// PartitionGroup puts each key on the same fragment number and store as in the group's other queues
// and topics. A new member takes the group's fragments, strategy, pins, hot keys and regions, and
// a change to any of those is made to all. In an update, "" leaves the group.
func PartitionGroup(name string) Setting { return func(c *choices) { c.PartitionGroup = &name } }
