// Package glob expands shell patterns in a tree whose links its caller resolves.
// fs.Glob cannot: an fs.FS has no absolute paths, and lists each folder twice.
package glob

import (
	"path"
	"slices"
	"strings"
)

// Tree is a host or an image.
type Tree struct {
	// List returns a folder's names, or none.
	List   func(folder string) []string
	Exists func(path string) bool
}

// These bound the work that links to "." can cause.
const maxMatches, maxPattern = 1024, 1024

// Expand returns, sorted, the first 1,024 paths that match an absolute pattern.
func (t Tree) Expand(pattern string) []string {
	if !hasPattern(pattern) {
		if t.Exists(pattern) {
			return []string{pattern}
		}
		return nil
	}
	if len(pattern) > maxPattern {
		return nil
	}
	var matches []string
	above, last := path.Dir(pattern), path.Base(pattern)
	folders := []string{above}
	if hasPattern(above) {
		folders = t.Expand(above)
	}
	for _, folder := range folders {
		if !hasPattern(last) {
			if candidate := path.Join(folder, last); t.Exists(candidate) {
				matches = append(matches, candidate)
			}
			continue
		}
		for _, name := range t.List(folder) {
			if matched, _ := path.Match(last, name); matched && (name[0] != '.' || last[0] == '.') {
				matches = append(matches, path.Join(folder, name))
			}
		}
		if len(matches) > maxMatches {
			break
		}
	}
	slices.Sort(matches)
	return matches[:min(len(matches), maxMatches)]
}

func hasPattern(s string) bool { return strings.ContainsAny(s, `*?[\`) }

// Escape makes a path a pattern that matches only itself.
func Escape(literal string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(literal)
}
