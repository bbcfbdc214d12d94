// Package filter decides which subscriptions get a copy of a message, and edits
// those copies. docs/filters.md defines the language.
//
// [Compile] turns a rule into a tree, an [Index] matches a message against all
// the rules of a topic, and [Rule.Explain] says why one rule matches or not.
//
// Replicas must agree, so a result depends only on the rules and the [Input]:
// never on a clock, the order of a map or the order in which rules were indexed.
package filter
