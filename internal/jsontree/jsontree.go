// Package jsontree changes parts of a JSON document, and carries the rest
// through unread. So a field that is newer than this program is never lost.
package jsontree

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Node is a value in a document. After an error, which Encode reports,
// nodes are safe to use and change nothing.
type Node struct {
	raw json.RawMessage
	// fields replaces raw once the node has been entered.
	fields map[string]*Node
	err    *error
}

// Parse takes an object. A file with nothing in it counts as an empty one.
func Parse(document []byte) *Node {
	n := &Node{raw: bytes.TrimSpace(bytes.TrimPrefix(document, []byte("\ufeff"))), err: new(error)}
	n.enter()
	return n
}

func (n *Node) fail(err error) {
	if *n.err == nil {
		*n.err = err
	}
}

func (n *Node) enter() {
	if n.fields != nil {
		return
	}
	var fields map[string]json.RawMessage
	n.Get(&fields)
	n.fields = make(map[string]*Node, len(fields))
	for key, raw := range fields {
		n.fields[key] = &Node{raw: raw, err: n.err}
	}
}

// At returns a field, which need not exist. It is written only if it is given a value.
func (n *Node) At(path ...string) *Node {
	for _, key := range path {
		if n.enter(); n.fields[key] == nil {
			n.fields[key] = &Node{err: n.err}
		}
		n = n.fields[key]
	}
	return n
}

// Get decodes a node that has not been entered. If it is absent, into stays as it is.
func (n *Node) Get(into any) {
	if len(n.raw) > 0 {
		if err := json.Unmarshal(n.raw, into); err != nil {
			n.fail(fmt.Errorf("%w%s", err, n.lineOf(err)))
		}
	}
}

func (n *Node) lineOf(err error) string {
	if syntax, ok := err.(*json.SyntaxError); ok { //nolint:errorlint // Unmarshal does not wrap it
		return fmt.Sprintf(", on line %d", 1+bytes.Count(n.raw[:syntax.Offset], []byte("\n")))
	}
	return ""
}

// Set replaces the value.
func (n *Node) Set(value any) {
	raw, err := json.Marshal(value)
	if err != nil {
		n.fail(err)
	}
	n.raw, n.fields = raw, nil
}

// Delete removes the field.
func (n *Node) Delete() { n.raw, n.fields = nil, nil }

// Empty reports whether an object has no fields left.
func (n *Node) Empty() bool {
	n.enter()
	return len(n.present()) == 0
}

// Append adds items to an array.
func Append[Item any](n *Node, items ...Item) {
	if len(items) == 0 {
		return
	}
	var old []json.RawMessage
	n.Get(&old)
	all := make([]any, 0, len(old)+len(items))
	for _, item := range old {
		all = append(all, item)
	}
	for _, item := range items {
		all = append(all, item)
	}
	n.Set(all)
}

// Remove takes the items that match out of an array.
func Remove[Item any](n *Node, matches func(Item) bool) {
	var raw []json.RawMessage
	var items []Item
	n.Get(&raw)
	n.Get(&items)
	kept := []json.RawMessage{}
	for i, item := range items {
		if !matches(item) {
			kept = append(kept, raw[i])
		}
	}
	if len(kept) < len(items) {
		n.Set(kept)
	}
}

func (n *Node) present() map[string]any {
	values := make(map[string]any, len(n.fields))
	for key, field := range n.fields {
		if field.fields == nil && len(field.raw) > 0 {
			values[key] = field.raw
		} else if inner := field.present(); len(inner) > 0 || len(field.raw) > 0 {
			values[key] = inner
		}
	}
	return values
}

// Encode writes the document, with keys sorted in the objects that were entered.
func (n *Node) Encode(indent string) ([]byte, error) {
	if err := *n.err; err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(n.present())
	return out.Bytes(), err
}
