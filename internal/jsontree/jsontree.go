// Package jsontree reads and changes parts of a JSON document, and carries the
// rest through unread. So a field that is newer than this program is never lost.
package jsontree

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Node is a value in a document. After an error, which Encode reports,
// nodes are safe to use and change nothing.
type Node struct {
	// key is its name in the object above, and quotedKey that as JSON.
	key, quotedKey string
	// raw is valid JSON, or empty if the value is absent.
	raw string
	// members replaces raw once the node has been entered.
	members []*Node
	err     *error
}

// Parse takes an object. A file with nothing in it counts as an empty one.
func Parse(document []byte) *Node {
	document = bytes.TrimPrefix(document, []byte("\ufeff"))
	n := &Node{raw: cmp.Or(string(bytes.TrimSpace(document)), "{}"), err: new(error)}
	if n.raw != "{}" && !json.Valid(document) {
		err := json.Unmarshal(document, new(any))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("%w, on line %d", err, 1+bytes.Count(document[:syntax.Offset], []byte("\n")))
		}
		n.raw, *n.err = "{}", err
	}
	n.enter()
	return n
}

func (n *Node) fail(err error) { *n.err = cmp.Or(*n.err, err) }

// parts yields the members of an object or the items of an array, by its bracket.
func (n *Node) parts(bracket byte, kind string) func(func(key, value gjson.Result) bool) {
	if n.raw != "" && n.raw[0] == bracket {
		return gjson.Parse(n.raw).ForEach
	}
	if n.raw != "" && n.raw != "null" {
		n.fail(fmt.Errorf("%q is not %s", cmp.Or(n.key, "the document"), kind))
	}
	return gjson.Result{}.ForEach
}

func (n *Node) enter() {
	if n.members != nil {
		return
	}
	n.members = make([]*Node, 0, 16)
	for key, value := range n.parts('{', "an object") {
		n.members = append(n.members, &Node{key: key.Str, quotedKey: key.Raw, raw: value.Raw, err: n.err})
	}
}

// At returns a field, which need not exist. It is written only if it is given a
// value. As for the engines, a field's name may be in any case.
func (n *Node) At(path ...string) *Node {
	for _, key := range path {
		n = n.member(key, strings.EqualFold)
	}
	return n
}

// Key is At for an object whose keys are data, such as annotations.
func (n *Node) Key(key string) *Node { return n.member(key, func(a, b string) bool { return a == b }) }

func (n *Node) member(key string, same func(a, b string) bool) *Node {
	n.enter()
	matches := func(member *Node) bool { return same(member.key, key) }
	if at := slices.IndexFunc(n.members, matches); at >= 0 {
		// Some readers would merge the two, and others take one.
		if slices.ContainsFunc(n.members[at+1:], matches) {
			n.fail(fmt.Errorf("the key %q is there twice", key))
		}
		return n.members[at]
	}
	member := &Node{key: key, quotedKey: string(gjson.AppendJSONString(nil, key)), err: n.err}
	n.members = append(n.members, member)
	return member
}

// Get decodes a node that has not been entered. If it is absent, into stays as it is.
func (n *Node) Get(into any) {
	if n.raw != "" {
		n.fail(Decode([]byte(n.raw), into))
	}
}

// Set replaces the value.
func (n *Node) Set(value any) { n.raw, n.members = n.marshal(value), nil }

func (n *Node) marshal(value any) string {
	raw, err := json.Marshal(value)
	n.fail(err)
	return string(raw)
}

// Delete removes the field.
func (n *Node) Delete() { n.raw, n.members = "", nil }

// Empty reports whether an object has no fields left.
func (n *Node) Empty() bool {
	n.enter()
	return !slices.ContainsFunc(n.members, (*Node).present)
}

func (n *Node) present() bool { return n.raw != "" || slices.ContainsFunc(n.members, (*Node).present) }

// Append adds items to an array.
func Append[Item any](n *Node, items ...Item) {
	if len(items) == 0 {
		return
	}
	var all []string
	for _, old := range n.parts('[', "an array") {
		all = append(all, old.Raw)
	}
	for i := range items {
		all = append(all, n.marshal(&items[i]))
	}
	n.setItems(all)
}

// Edit lets change set or delete each item of an array, which it is also shown decoded.
func Edit[Item any](n *Node, change func(Item, *Node)) {
	var kept []string
	changed := false
	for _, old := range n.parts('[', "an array") {
		var item Item
		node := &Node{key: n.key, raw: old.Raw, err: n.err}
		node.Get(&item)
		if change(item, node); node.present() {
			kept = append(kept, string(node.appendTo(nil)))
		}
		changed = changed || node.raw != old.Raw || node.members != nil
	}
	if changed {
		n.setItems(kept)
	}
}

// Remove takes the items that match out of an array.
func Remove[Item any](n *Node, matches func(Item) bool) {
	Edit(n, func(item Item, node *Node) {
		if matches(item) {
			node.Delete()
		}
	})
}

func (n *Node) setItems(items []string) { n.raw, n.members = "["+strings.Join(items, ",")+"]", nil }

func (n *Node) appendTo(out []byte) []byte {
	if n.members == nil {
		return append(out, n.raw...)
	}
	out = append(out, '{')
	for _, member := range n.members {
		if member.present() {
			out = append(member.appendTo(append(append(out, member.quotedKey...), ':')), ',')
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// Encode writes the document, with its keys in their order. With no indent, the
// parts that were not entered keep their layout.
func (n *Node) Encode(indent string) ([]byte, error) {
	if err := *n.err; err != nil {
		return nil, err
	}
	text := append(n.appendTo(make([]byte, 0, len(n.raw)+2<<10)), '\n')
	if indent == "" {
		return text, nil
	}
	var out bytes.Buffer
	err := json.Indent(&out, text, "", indent)
	return out.Bytes(), err
}
