package elfinfo

import (
	"strings"

	"golang.org/x/sys/unix"
)

// These read further parts, so the file that Read was given must still be open.

// Note returns the first note of an owner, or nil.
func (f *File) Note(owner string) ([]byte, error) {
	const headerSize, maxSegments = 12, 16
	src, seen := &f.source, 0
	padded := func(size uint32) uint64 { return (uint64(size) + 3) &^ 3 }
	for _, s := range f.segments {
		if s.kind != unix.PT_NOTE || seen == maxSegments {
			continue
		}
		seen++
		for notes := src.bytesAt(s.offset, s.size); len(notes) >= headerSize; {
			nameSize, textSize := src.order.Uint32(notes), src.order.Uint32(notes[4:])
			textAt := headerSize + padded(nameSize)
			if textAt+uint64(textSize) > uint64(len(notes)) {
				break
			}
			if strings.TrimRight(string(notes[headerSize:textAt]), "\x00") == owner {
				return append([]byte{}, notes[textAt:][:textSize]...), nil
			}
			notes = notes[min(textAt+padded(textSize), uint64(len(notes))):]
		}
	}
	return nil, src.err
}

// Version is a symbol version, such as GLIBC_2.34, and the library that has it.
type Version struct{ Library, Name string }

// maxVersions bounds both tables. glibc defines about 50.
const maxVersions = 1024

// VersionsNeeded lists what the loader insists on finding in the file's libraries.
func (f *File) VersionsNeeded() (needed []Version, err error) {
	src, budget := &f.source, maxVersions
	// The offsets are those of Elf_Verneed and Elf_Vernaux.
	f.walk(f.versionsNeeded, 16, &budget, func(at uint64, record []byte) {
		library, first := uint64(src.order.Uint32(record[4:])), at+uint64(src.order.Uint32(record[8:]))
		f.chain(first, 16, &budget, func(_ uint64, record []byte) {
			if name := uint64(src.order.Uint32(record[8:])); src.order.Uint16(record[4:])&unix.VER_FLG_WEAK == 0 {
				needed = append(needed, Version{f.name(library), f.name(name)})
			}
		})
	})
	return needed, src.err
}

// VersionsDefined lists the versions that a library offers.
func (f *File) VersionsDefined() (defined []string, err error) {
	src, budget := &f.source, maxVersions
	// The offsets are those of Elf_Verdef and Elf_Verdaux.
	f.walk(f.versionsDefined, 20, &budget, func(at uint64, record []byte) {
		if name := src.bytesAt(at+uint64(src.order.Uint32(record[12:])), 4); name != nil {
			defined = append(defined, f.name(uint64(src.order.Uint32(name))))
		}
	})
	return defined, src.err
}

func (f *File) walk(address, size uint64, budget *int, visit func(at uint64, record []byte)) {
	if address != 0 {
		f.chain(f.offsetOf(address), size, budget, visit)
	}
}

// chain visits records that each end with the distance to the next.
func (f *File) chain(at, size uint64, budget *int, visit func(at uint64, record []byte)) {
	for ; *budget > 0; *budget-- {
		record := f.source.bytesAt(at, size)
		if record == nil {
			return
		}
		next := uint64(f.source.order.Uint32(record[size-4:]))
		visit(at, record)
		if next == 0 {
			*budget--
			return
		}
		at += next
	}
}
