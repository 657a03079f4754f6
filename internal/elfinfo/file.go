// Package elfinfo reads what a loader reads of an ELF file. It trusts none of it.
//
// It stands in for debug/elf's reader, which is not hardened against hostile
// files, needs the section headers that a loader does without, and reads a
// library's whole string table to learn one name.
package elfinfo

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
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
	tags     map[elf.DynTag]uint64
}

type segment struct {
	kind                  elf.ProgType
	offset, address, size uint64
}

// Read decodes the headers and the dynamic section, in about three small reads.
func Read(r io.ReaderAt) (*File, error) {
	f := &File{source: source{r: r, stringBudget: maxNames}}
	if err := f.readHeaders(); err != nil {
		return nil, err
	}
	for _, s := range f.segments {
		if s.kind == elf.PT_INTERP && f.Interpreter == "" {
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
	if !bytes.HasPrefix(header, []byte(elf.ELFMAG)) {
		return ErrNotELF
	}
	class, data := elf.Class(header[elf.EI_CLASS]), elf.Data(header[elf.EI_DATA])
	src.order, src.wordSize = binary.LittleEndian, 8
	if data == elf.ELFDATA2MSB {
		src.order = binary.BigEndian
	}
	// Field offsets in the file header, then in a program header.
	tableAt, countAt, entrySize, offsetAt := 32, 56, 56, 8
	if class == elf.ELFCLASS32 {
		src.wordSize = 4
		tableAt, countAt, entrySize, offsetAt = 28, 44, 32, 4
	}
	f.Arch = archOf(elf.Machine(src.order.Uint16(header[18:])), class, data)

	count := uint64(src.order.Uint16(header[countAt:]))
	table := src.bytesAt(src.word(header[tableAt:]), count*uint64(entrySize))
	for ; len(table) >= entrySize; table = table[entrySize:] {
		f.segments = append(f.segments, segment{
			kind:    elf.ProgType(src.order.Uint32(table)),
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
		if s.kind == elf.PT_DYNAMIC && table == nil {
			table = src.bytesAt(s.offset, s.size)
		}
	}
	f.tags = make(map[elf.DynTag]uint64)
	var needed []uint64
	for ; len(table) >= 2*src.wordSize; table = table[2*src.wordSize:] {
		switch tag, value := elf.DynTag(src.word(table)), src.word(table[src.wordSize:]); tag {
		case elf.DT_NULL:
			table = table[:2*src.wordSize]
		case elf.DT_NEEDED:
			needed = append(needed, value)
		case elf.DT_STRTAB, elf.DT_SONAME, elf.DT_RPATH, elf.DT_RUNPATH, elf.DT_VERNEED, elf.DT_VERDEF:
			f.tags[tag] = value
		}
	}
	for _, index := range needed {
		f.Needed = append(f.Needed, f.name(index))
	}
	f.SONAME, f.RPath, f.RunPath = f.tagName(elf.DT_SONAME), f.tagName(elf.DT_RPATH), f.tagName(elf.DT_RUNPATH)
}

func (f *File) tagName(tag elf.DynTag) string {
	index, ok := f.tags[tag]
	if !ok {
		return ""
	}
	return f.name(index)
}

// name reads an entry of the dynamic string table.
func (f *File) name(index uint64) string {
	return f.source.stringAt(f.offsetOf(elf.DT_STRTAB) + index)
}

// offsetOf turns the address in a dynamic entry into a place in the file.
func (f *File) offsetOf(tag elf.DynTag) uint64 {
	address := f.tags[tag]
	for _, s := range f.segments {
		if s.kind == elf.PT_LOAD && address >= s.address && address-s.address < s.size {
			return s.offset + address - s.address
		}
	}
	f.source.fail(fmt.Errorf("%v points outside the file", tag))
	return 0
}
