package elfinfo

import (
	"slices"
	"strings"
)

// Stem cuts a library's name after ".so".
func Stem(name string) string {
	if at := strings.Index(name, ".so"); at >= 0 {
		return name[:at+len(".so")]
	}
	return name
}

// IsSONAMEOf reports whether soname is a plain file name that fits a library's.
func IsSONAMEOf(soname, fileName string) bool {
	const maxName = 255
	return Stem(soname) == Stem(fileName) && len(soname) <= maxName && strings.Trim(soname[len(Stem(soname)):], ".0123456789") == ""
}

// IsGlibc reports whether a library is part of glibc, which only works with its own loader.
func IsGlibc(soname string) bool {
	name := strings.TrimSuffix(Stem(soname), ".so")
	return strings.HasPrefix(name, "ld-linux") || name == "ld64" ||
		slices.Contains([]string{"libc", "libm", "libmvec", "libdl", "libpthread", "librt", "libutil", "libresolv", "libanl"}, name)
}

// IsLibraryName reports whether a file's name is libNAME.so, with or without numbers.
func IsLibraryName(name string) bool {
	return strings.HasSuffix(name, ".so") || strings.Contains(name, ".so.")
}
