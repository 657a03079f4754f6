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
