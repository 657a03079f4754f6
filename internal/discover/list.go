package discover

import (
	_ "embed"
	"fmt"
	"iter"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

var (
	//go:embed lists/nvidia.list
	nvidiaList string
	//go:embed lists/library-folders.list
	libraryFolderList string
	//go:embed lists/program-folders.list
	programFolderList string
)

// entry is one line of a vendor list.
type entry struct {
	name              string
	kind              Kind
	capabilities      request.Capabilities
	required, preload bool
	aliases           []string
	linkName          string
}

// listLines yields the lines that say something, with their numbers.
func listLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !yield(number, line) {
				return
			}
		}
	}
}

func parseList(name, text string) ([]entry, error) {
	entries := make([]entry, 0, strings.Count(text, "\n"))
	section := request.DefaultCapabilities
	for number, line := range listLines(text) {
		var err error
		if words, ok := strings.CutPrefix(line, "["); ok {
			section, err = request.ParseCapabilities(strings.ReplaceAll(strings.TrimSuffix(words, "]"), " ", ","))
		} else {
			var e entry
			e, err = parseEntry(line, section)
			entries = append(entries, e)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	return entries, nil
}

func parseEntry(line string, section request.Capabilities) (entry, error) {
	fields := strings.Fields(line)
	e := entry{name: fields[0], kind: Program, capabilities: section}
	switch {
	case strings.HasPrefix(e.name, "/dev/"):
		e.kind = Device
	case strings.Contains(e.name, ".so"):
		e.kind = Library
	}
	for _, option := range fields[1:] {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "required":
			e.required = true
		case "preload":
			e.preload = true
		case "alias":
			e.aliases = append(e.aliases, value)
		case "link":
			e.linkName = value
		default:
			return e, fmt.Errorf("unknown option %q; use required, preload, alias=NAME or link=NAME", option)
		}
	}
	return e, nil
}
