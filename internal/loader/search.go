package loader

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// rules are what is built into one loader.
type rules struct {
	musl      bool
	cachePath string
	cache     *ldcache.Cache
	folders   []string
}

// readRules takes glibc's cache path and default folders from the loader's own
// strings, because Debian, RHEL, Nix and EESSI each build in different ones.
func readRules(s System, interpreter string, arch elfinfo.Arch) rules {
	if elfinfo.IsMusl(interpreter) {
		_, pathFile := arch.Musl()
		return rules{musl: true, folders: elfinfo.SplitMuslPath(cmp.Or(string(s.ReadFile(pathFile)), elfinfo.MuslDefaults))}
	}
	r := rules{cache: new(ldcache.Cache)}
	const maxFolders = 32
	for text := range bytes.SplitSeq(s.ReadFile(interpreter), []byte{0}) {
		// Other data may run up to a string's first character.
		text = text[bytes.LastIndexFunc(text, func(c rune) bool { return c <= ' ' || c > '~' })+1:]
		switch word := string(text); {
		case !path.IsAbs(word):
		case strings.HasSuffix(word, ".so.cache") && r.cachePath == "":
			r.cachePath = word
		case strings.HasSuffix(word, "/") && strings.Contains(word, "/lib") && len(r.folders) < maxFolders:
			r.folders = append(r.folders, path.Clean(word))
		}
	}
	if len(r.folders) == 0 {
		r.folders = arch.SystemFolders()
	}
	r.cachePath = cmp.Or(r.cachePath, ldcache.Path)
	if cache, err := ldcache.Decode(s.ReadFile(r.cachePath)); err == nil {
		r.cache = cache
	}
	return r
}

// builtIn reports whether musl answers for one of glibc's libraries itself.
func (r rules) builtIn(name string) bool {
	base, _, _ := strings.Cut(name, ".")
	return r.musl && slices.Contains([]string{"libc", "libpthread", "librt", "libm", "libdl", "libutil", "libxnet"}, base)
}

// Candidate is a path that the loader tries, and the setting that makes it.
type Candidate struct{ Path, Via string }

// Candidates lists, in order, where the loader looks when by asks for a name.
func (p *Process) Candidates(name string, by *Load) (all []Candidate) {
	if strings.Contains(name, "/") {
		return []Candidate{{name, "its full path"}}
	}
	add := func(via string, folders []string) {
		for _, folder := range folders {
			all = append(all, Candidate{folder + "/" + name, via})
		}
	}
	var askers []elfinfo.Asker
	for l := by; l != nil; l = l.By {
		origin := l.Path[:strings.LastIndexByte(l.Path, '/')]
		askers = append(askers, elfinfo.Asker{Name: path.Base(l.Name), Origin: origin, RPath: l.Object.RPath, RunPath: l.Object.RunPath})
	}
	variable := elfinfo.VariablePath(p.system.Getenv("LD_LIBRARY_PATH"), path.Dir(p.Loads[0].Path))

	if p.rules.musl {
		add("LD_LIBRARY_PATH", variable)
		for _, a := range askers {
			add("the RUNPATH of "+a.Name, elfinfo.SearchPath(cmp.Or(a.RunPath, a.RPath), a.Origin))
		}
		add("musl's search path", p.rules.folders)
		return all
	}
	for _, search := range elfinfo.BeforeCache(askers, variable) {
		add(search.Via, search.Folders)
	}
	if e, ok := p.rules.cache.Lookup(name, ldcache.FlagsFor(by.Object.Arch)); ok {
		all = append(all, Candidate{e.Path, p.rules.cachePath})
	}
	add("the loader's default folders", p.rules.folders)
	return all
}
