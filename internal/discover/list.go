package discover

import (
	"cmp"
	"embed"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

//go:embed lists
var lists embed.FS

func builtIn(name string) string {
	text, err := lists.ReadFile("lists/" + name + ".list")
	if err != nil {
		panic(err) // the names are constants
	}
	return string(text)
}

// entry is one line of a list.
type entry struct {
	name         string
	kind         Kind
	capabilities request.Capabilities
	options
}

type options struct {
	required, preload, general, writable bool
	aliases, paths                       []string
	linkName, library, module, oldKernel string
}

// listLines yields the lines that say something, with their numbers.
func listLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")) {
			number++
			line, _, _ = strings.Cut(line, "#")
			if line = strings.TrimSpace(line); line != "" && !yield(number, line) {
				return
			}
		}
	}
}

// parseList gives the lines before any [section] to every request.
func parseList(name, text string) ([]entry, error) {
	entries := make([]entry, 0, strings.Count(text, "\n"))
	section := request.AllCapabilities &^ request.Compat32
	for number, line := range listLines(text) {
		var err error
		if line[0] == '[' {
			section, err = parseSection(line)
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

func parseSection(line string) (request.Capabilities, error) {
	words, closed := strings.CutSuffix(line[1:], "]")
	section, err := request.ParseCapabilities(strings.Join(strings.Fields(words), ","))
	if !closed || err == nil && section == 0 {
		return 0, fmt.Errorf("%q is no section; write one such as [compute video]", line)
	}
	return section, err
}

func parseEntry(line string, section request.Capabilities) (entry, error) {
	fields := strings.Fields(line)
	e := entry{name: fields[0], kind: Program, capabilities: section}
	switch base := path.Base(e.name); {
	case strings.Contains(e.name, "/") && !path.IsAbs(e.name) || strings.ContainsAny(e.name, `,;"'=\`) || path.Clean(e.name) == "/" || base[0] == '.':
		return e, fmt.Errorf("%q is neither a file's name nor an absolute path; write one entry a line", e.name)
	case strings.HasPrefix(e.name, "/dev/"):
		e.kind = Device
	case strings.ContainsAny(e.name, "*?["):
		return e, fmt.Errorf("%q is a pattern, which only a device may be; write a library as libNAME.so", e.name)
	case elfinfo.IsLibraryName(base):
		e.kind = Library
	case path.IsAbs(e.name):
		e.kind = Data
	}
	if path.IsAbs(e.name) {
		e.name = path.Clean(e.name)
	}
	for _, option := range fields[1:] {
		if !e.set(option) {
			return e, fmt.Errorf("%q is no option; write one entry a line, and see gpu-hook(1) for the options", option)
		}
	}
	return e, nil
}

func (o *options) set(option string) (known bool) {
	key, value, _ := strings.Cut(option, "=")
	isName := value != "" && value[0] != '.' && !strings.Contains(value, "/")
	switch {
	case option == "required":
		o.required = true
	case option == "preload":
		o.preload = true
	case option == "general":
		o.general = true
	case option == "writable":
		o.writable = true
	case key == "alias" && isName:
		o.aliases = append(o.aliases, value)
	case key == "link" && isName:
		o.linkName = value
	case key == "for" && isName:
		o.library = value
	case key == "module" && isName:
		o.module = value
	case key == "at" && (path.IsAbs(value) || strings.HasPrefix(value, "{lib}/")):
		o.paths = append(o.paths, path.Clean(value))
	case key == "before-linux" && version.Valid(value):
		o.oldKernel = value
	default:
		return false
	}
	return true
}

// nvidiaList is parsed once for Typical and the search. It has no spare room, so appending copies it.
var nvidiaList = sync.OnceValues(func() ([]entry, error) {
	entries, err := parseList("nvidia", builtIn("nvidia"))
	return slices.Clip(entries), err
})

// entriesFor returns a built-in list with the site's entries for that vendor.
func (h *Host) entriesFor(vendor request.Vendor, list string) (entries []entry, err error) {
	if list == string(request.NVIDIA) {
		entries, err = nvidiaList()
	} else {
		entries, err = parseList(list, builtIn(list))
	}
	for _, site := range h.Config.Lists {
		var added []entry
		if added, err = parseList(site.Path, site.Text); err != nil {
			break
		}
		if owner := vendorOfList(site.Path); owner != "" && owner != vendor {
			continue
		}
		for _, e := range added {
			// A site's line for a built-in entry adds capabilities and names to it.
			if at := slices.IndexFunc(entries, func(known entry) bool { return known.name == e.name }); at >= 0 {
				own := e.options
				e.options = entries[at].options
				e.required, e.preload, e.linkName = own.required, e.preload || own.preload, cmp.Or(own.linkName, e.linkName)
				e.aliases, e.paths = slices.Concat(e.aliases, own.aliases), slices.Concat(e.paths, own.paths)
			} else {
				e.general = e.kind == Library
			}
			entries = append(entries, e)
		}
	}
	return entries, err
}

// vendorOfList goes by the file's name, so that Apptainer's lists need no change.
func vendorOfList(file string) request.Vendor {
	switch name := strings.ToLower(path.Base(file)); {
	case strings.HasPrefix(name, "nv"):
		return request.NVIDIA
	case strings.HasPrefix(name, "rocm") || strings.HasPrefix(name, "amd"):
		return request.AMD
	case strings.HasPrefix(name, "intel"):
		return request.Intel
	}
	return ""
}
