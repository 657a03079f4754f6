// Package elfinfo reads what a loader reads of an ELF file. It trusts none of it.
//
// It stands in for debug/elf, which is not hardened against hostile files, needs
// the section headers that a loader does without, and reads a library's whole
// string table to learn one name. Even importing it sets up three decompressors.
package elfinfo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrNotELF marks a script, an empty file and the like.
var ErrNotELF = errors.New("not an ELF file")

// Real files stay far below these limits.
const (
	maxTable  = 64 << 10 // bytes of program headers, dynamic entries or notes
	maxString = 64 << 10 // Spack and Nix write search paths of several KiB
	maxNames  = 1 << 20  // bytes of all the strings read from one file
)

// File is the loader's view of a program or a shared library.
type File struct {
	Arch        Arch
	Interpreter string
	SONAME      string
	Needed      []string
	RPath       string
	RunPath     string

	source   source
	segments []segment
	// These are the addresses of tables, or zero.
	names, versionsNeeded, versionsDefined uint64
}

type segment struct {
	kind                  uint32
	offset, address, size uint64
}

// Read decodes the headers and the dynamic section, in about three small reads.
func Read(r io.ReaderAt) (*File, error) {
	f := &File{source: source{r: r, stringBudget: maxNames}}
	if err := f.readHeaders(); err != nil {
		return nil, err
	}
	for _, s := range f.segments {
		if s.kind == unix.PT_INTERP && f.Interpreter == "" {
			f.Interpreter = f.source.stringAt(s.offset)
		}
	}
	f.readDynamic()
	if err := f.source.err; err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) readHeaders() error {
	src := &f.source
	header := src.bytesAt(0, 64)
	if !bytes.HasPrefix(header, []byte(unix.ELFMAG)) {
		return ErrNotELF
	}
	class, data := header[unix.EI_CLASS], header[unix.EI_DATA]
	src.order, src.wordSize = binary.LittleEndian, 8
	if data == unix.ELFDATA2MSB {
		src.order = binary.BigEndian
	}
	// Field offsets in the file header, then in a program header.
	tableAt, countAt, entrySize, offsetAt := 32, 56, 56, 8
	if class == unix.ELFCLASS32 {
		src.wordSize = 4
		tableAt, countAt, entrySize, offsetAt = 28, 44, 32, 4
	}
	f.Arch = archOf(src.order.Uint16(header[18:]), class, data)

	count := uint64(src.order.Uint16(header[countAt:]))
	table := src.bytesAt(src.word(header[tableAt:]), count*uint64(entrySize))
	f.segments = make([]segment, 0, len(table)/entrySize)
	for ; len(table) >= entrySize; table = table[entrySize:] {
		f.segments = append(f.segments, segment{
			kind:    src.order.Uint32(table),
			offset:  src.word(table[offsetAt:]),
			address: src.word(table[offsetAt+src.wordSize:]),
			size:    src.word(table[offsetAt+3*src.wordSize:]),
		})
	}
	return src.err
}

func (f *File) readDynamic() {
	src := &f.source
	var table []byte
	for _, s := range f.segments {
		if s.kind == unix.PT_DYNAMIC && table == nil {
			table = src.bytesAt(s.offset, s.size)
		}
	}
	type named struct{ tag, index uint64 }
	// The names are read afterwards, because that moves the window that table is in.
	found := make([]named, 0, 16)
	for ; len(table) >= 2*src.wordSize; table = table[2*src.wordSize:] {
		switch tag, value := src.word(table), src.word(table[src.wordSize:]); tag {
		case unix.DT_NULL:
			table = table[:2*src.wordSize]
		case unix.DT_NEEDED, unix.DT_SONAME, unix.DT_RPATH, runPathTag:
			found = append(found, named{tag, value})
		case unix.DT_STRTAB:
			f.names = value
		case unix.DT_VERNEED:
			f.versionsNeeded = value
		case unix.DT_VERDEF:
			f.versionsDefined = value
		}
	}
	f.Needed = slices.Grow(f.Needed, len(found))
	for _, entry := range found {
		switch name := f.name(entry.index); entry.tag {
		case unix.DT_NEEDED:
			f.Needed = append(f.Needed, name)
		case unix.DT_SONAME:
			f.SONAME = name
		case unix.DT_RPATH:
			f.RPath = name
		case runPathTag:
			f.RunPath = name
		}
	}
}

// runPathTag is DT_RUNPATH, which package unix lacks.
const runPathTag = 29

// name reads an entry of the dynamic string table.
func (f *File) name(index uint64) string {
	return f.source.stringAt(f.offsetOf(f.names) + index)
}

// offsetOf turns the address in a dynamic entry into a place in the file.
func (f *File) offsetOf(address uint64) uint64 {
	for _, s := range f.segments {
		if s.kind == unix.PT_LOAD && address >= s.address && address-s.address < s.size {
			return s.offset + address - s.address
		}
	}
	f.source.fail(fmt.Errorf("its table at %#x lies outside the file", address))
	return 0
}
