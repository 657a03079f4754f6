package elfinfo

import "strings"

// SearchPath splits an RPATH or a RUNPATH as glibc does, for a
// file in the folder origin. An empty item is the working folder. Items with
// $LIB or $PLATFORM are left out, because each loader has its own values.
func SearchPath(list, origin string) (folders []string) {
	if list == "" {
		return nil
	}
	for folder := range strings.SplitSeq(list, ":") {
		folder = strings.ReplaceAll(strings.ReplaceAll(folder, "${ORIGIN}", origin), "$ORIGIN", origin)
		switch {
		case folder == "":
			folders = append(folders, ".")
		case !strings.Contains(folder, "$"):
			folders = append(folders, folder)
		}
	}
	return folders
}

// VariablePath is SearchPath for LD_LIBRARY_PATH, which may also have semicolons.
func VariablePath(list, origin string) []string {
	return SearchPath(strings.ReplaceAll(list, ";", ":"), origin)
}

// Asker is a loaded file that asks for a library, or that led to the one that does.
type Asker struct {
	// Name is for messages. Origin is its folder.
	Name, Origin   string
	RPath, RunPath string
}

// Search is a list of folders, and the setting that it comes from.
type Search struct {
	Via     string
	Folders []string
}

// BeforeCache lists where glibc looks first for a library that askers[0] needs.
// An RPATH is inherited from each file that led there. A RUNPATH is not, and
// turns RPATHs off. variable holds the folders of LD_LIBRARY_PATH.
func BeforeCache(askers []Asker, variable []string) (searches []Search) {
	first := askers[0]
	for _, a := range askers {
		if first.RunPath == "" && a.RunPath == "" {
			searches = append(searches, Search{"the RPATH of " + a.Name, SearchPath(a.RPath, a.Origin)})
		}
	}
	return append(searches, Search{"LD_LIBRARY_PATH", variable}, Search{"the RUNPATH of " + first.Name, SearchPath(first.RunPath, first.Origin)})
}

// IsMusl reports whether an interpreter is musl's.
func IsMusl(interpreter string) bool { return strings.Contains(interpreter, "/ld-musl-") }

// MuslDefaults is musl's search path when it has no path file.
const MuslDefaults = "/lib:/usr/local/lib:/usr/lib"

// Musl returns the paths of musl's loader, and of the file with its search path.
func (arch Arch) Musl() (loader, pathFile string) {
	machine, _, _ := strings.Cut(arch.Triplet(), "-")
	return "/lib/ld-musl-" + machine + ".so.1", "/etc/ld-musl-" + machine + ".path"
}

// SplitMuslPath splits the text of musl's path file.
func SplitMuslPath(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ':' || c == '\n' })
}

// SystemFolders are those that distributions build into glibc's loader.
func (arch Arch) SystemFolders() []string {
	return []string{"/usr/lib/" + arch.Triplet(), "/lib/" + arch.Triplet(), "/usr/lib64", "/lib64", "/usr/lib", "/lib"}
}
