// Package randomsql makes random, typed queries over the table in tests/sql/testdata/mysql/typed.sql.
//
// The grammar is in the .txt files. "[kind]" starts the rules of a kind, and " ; " or a new line
// separates them. Those on a line that starts with "= " end the recursion. In a rule:
//
//	<kind>     is anything of that kind
//	<kind:ab>  is the same, where the table is known as a and as b
//	<1>        repeats the rule's first part
//	@          is one of the table's aliases
//	==>        separates tarn's spelling from MySQL's, for a function that MySQL lacks
package randomsql

import (
	_ "embed"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

var (
	//go:embed expressions.txt
	expressions string
	//go:embed queries.txt
	queries string

	hole   = regexp.MustCompile(`<([a-z_]+)(?::([a-z]+))?>`)
	repeat = regexp.MustCompile(`<[1-9]>`)
)

type rules struct{ leaves, branches []string }

// Generator makes the same queries for the same seed.
type Generator struct {
	seeds, random *rand.Rand
	kinds         map[string]*rules
}

// New returns a generator.
func New(seed uint64) *Generator {
	g := &Generator{seeds: rand.New(rand.NewPCG(seed, 0)), kinds: map[string]*rules{}}
	var kind *rules
	for line := range strings.SplitSeq(expressions+queries, "\n") {
		switch leaves, isLeaves := strings.CutPrefix(line, "= "); {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			kind = &rules{}
			g.kinds[strings.Trim(line, "[]")] = kind
		case isLeaves:
			kind.leaves = append(kind.leaves, strings.Split(leaves, " ; ")...)
		default:
			kind.branches = append(kind.branches, strings.Split(line, " ; ")...)
		}
	}
	return g
}

// Node is a query or a part of one.
type Node struct {
	kind, rule string
	parts      []*Node
}

// Query returns the next query. Each has its own seed, so a changed rule alters only the queries that meet it.
func (g *Generator) Query() *Node {
	g.random = rand.New(rand.NewPCG(g.seeds.Uint64(), 0))
	return g.expand("query", "a", 1+g.random.IntN(3))
}

func (g *Generator) expand(kind, aliases string, depth int) *Node {
	rules := g.kinds[kind]
	choices := rules.branches
	if len(rules.leaves) > 0 {
		if depth--; depth < 0 || len(choices) == 0 || g.random.IntN(5) == 0 {
			choices = rules.leaves
		}
	}
	alias := string(aliases[g.random.IntN(len(aliases))])
	n := &Node{kind: kind, rule: strings.ReplaceAll(choices[g.random.IntN(len(choices))], "@", alias)}
	for _, match := range hole.FindAllStringSubmatch(n.rule, -1) {
		inner := aliases
		if match[2] != "" {
			inner = match[2]
		}
		n.parts = append(n.parts, g.expand(match[1], inner, depth))
	}
	return n
}

// Tarn returns the query's text for tarn.
func (n *Node) Tarn() string { return n.text(0) }

// MySQL returns the query's text for MySQL.
func (n *Node) MySQL() string { return n.text(1) }

func (n *Node) text(spelling int) string {
	spellings, parts := strings.Split(n.rule, " ==> "), make([]string, len(n.parts))
	for i, part := range n.parts {
		parts[i] = part.text(spelling)
	}
	next := 0
	text := hole.ReplaceAllStringFunc(spellings[min(spelling, len(spellings)-1)], func(string) string {
		next++
		return parts[next-1]
	})
	return repeat.ReplaceAllStringFunc(text, func(mark string) string { return parts[mark[1]-'1'] })
}

// Items returns a query for each item of a select list, if the query is a list of them over the table, and otherwise none.
func (n *Node) Items() []*Node {
	var items []*Node
	if list := n.parts[0]; list.kind == "select_list" {
		for _, item := range list.parts {
			items = append(items, alone(item))
		}
	}
	return items
}

func alone(value *Node) *Node {
	return &Node{rule: "SELECT <item> FROM typed a ORDER BY a.id", parts: []*Node{value}}
}

// Shrink returns the smallest query that it can make of n's parts, and that still fails.
func (n *Node) Shrink(fails func(*Node) bool) *Node {
	for _, smaller := range n.smaller() {
		if len(smaller.Tarn()) < len(n.Tarn()) && fails(smaller) {
			return smaller.Shrink(fails)
		}
	}
	return n
}

func (n *Node) smaller() []*Node {
	var candidates []*Node
	for _, value := range n.values() {
		candidates = append(candidates, alone(value))
	}
	return append(candidates, n.pruned()...)
}

// values returns the expressions in n, the innermost first.
func (n *Node) values() []*Node {
	values := slices.DeleteFunc(n.descendants(), func(part *Node) bool {
		return !slices.Contains([]string{"int", "dec", "dbl", "loose", "text", "cond", "date", "stamp", "time", "json", "bytes", "item"}, part.kind)
	})
	slices.Reverse(values)
	return values
}

// Parts returns a query for each expression in n, over every combination of rows.
func (n *Node) Parts() []*Node {
	var queries []*Node
	for _, value := range n.values() {
		queries = append(queries, &Node{rule: "SELECT <item> FROM typed a, typed b, typed c", parts: []*Node{value}})
	}
	return queries
}

func (n *Node) descendants() []*Node {
	var all []*Node
	for _, part := range n.parts {
		all = append(append(all, part), part.descendants()...)
	}
	return all
}

// pruned returns the copies of n in which one part gives way to something of its kind from inside it, or is left out.
func (n *Node) pruned() []*Node {
	var copies []*Node
	if simplest, ok := map[string]string{"cond": "TRUE", "aggregate": "COUNT(*)", "windowed": "0", "item": "0"}[n.kind]; ok {
		copies = append(copies, &Node{kind: n.kind, rule: simplest})
	}
	for _, inner := range n.descendants() {
		if inner.kind == n.kind {
			copies = append(copies, inner)
		}
	}
	for i, part := range n.parts {
		for _, smaller := range part.pruned() {
			copies = append(copies, &Node{kind: n.kind, rule: n.rule, parts: slices.Replace(slices.Clone(n.parts), i, i+1, smaller)})
		}
	}
	return copies
}
