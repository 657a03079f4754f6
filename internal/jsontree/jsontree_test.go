package jsontree

import (
	"strings"
	"testing"
)

func TestEdits(t *testing.T) {
	for name, c := range map[string]struct {
		before string
		edit   func(*Node)
		after  string
	}{
		"order, numbers and text stay": {`{"z":9007199254740993,"\u0061":"<\n>"}`, func(n *Node) { n.At("m").Set(1) }, `{"z":9007199254740993,"\u0061":"<\n>","m":1}`},
		"a look adds nothing":          {`{"a":{}}`, func(n *Node) { n.At("a", "b", "c"); Append[int](n.At("d")) }, `{"a":{}}`},
		"an empty file":                {" \n", func(n *Node) { Append(n.At("a", "b"), `"`) }, `{"a":{"b":["\""]}}`},
		"null":                         {`{"a":null,"b":null}`, func(n *Node) { Append(n.At("a"), 1); n.At("b", "c").Set(2) }, `{"a":[1],"b":{"c":2}}`},
		"a field in another case":      {`{"Mounts":[1]}`, func(n *Node) { Append(n.At("mounts"), 2) }, `{"Mounts":[1,2]}`},
		"a key in another case":        {`{"A":1}`, func(n *Node) { n.Key("a").Set(2) }, `{"A":1,"a":2}`},
		"an item":                      {`{"a":[{"b":1,"c":2},{"b":2}]}`, func(n *Node) { Edit(n.At("a"), func(i struct{ B int }, item *Node) { item.At("b").Set(-i.B) }) }, `{"a":[{"b":-1,"c":2},{"b":-2}]}`},
		"removal":                      {`{"a":[1, 2, 1],"b":1}`, func(n *Node) { Remove(n.At("a"), func(i int) bool { return i == 1 }); n.At("b").Delete() }, `{"a":[2]}`},
	} {
		n := Parse([]byte(c.before))
		c.edit(n)
		if got, err := n.Encode(""); err != nil || string(got) != c.after+"\n" {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.after)
		}
	}
}

func TestBadDocuments(t *testing.T) {
	for document, want := range map[string]string{
		"\n{\n\"a\": 1,\n}":  "on line 4",
		`{"a": {}, "A": {}}`: `"a" is there twice`,
		`[]`:                 "not an object",
		`{"a": 5}`:           `"a" is not an object`,
		`{"a": {"b": "no"}}`: `"b" is not an array`,
	} {
		n := Parse([]byte(document))
		Append(n.At("a", "b"), 1)
		if _, err := n.Encode(""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", document, err, want)
		}
	}
}
