// Package filter decides which subscriptions get a copy of a message, and edits
// those copies. docs/filters.md defines the language.
//
// [Compile] turns a rule into a tree, an [Index] matches a message against all
// the rules of a topic, and [Rule.Explain] says why one rule matches or not.
//
// Replicas must agree, so a result depends only on the rules and the [Input]:
// never on a clock, the order of a map or the order in which rules were indexed.
//
// Files:
//
//	from text to tree            lex.go parse.go rule.go
//	evaluating                   condition.go like.go expression.go arithmetic.go action.go env.go explain.go
//	values and fields            value.go convert.go field.go
//	many rules at once           index.go sieve.go
//	the same language elsewhere  key*.go for routing keys, search.go for searches
package filter
