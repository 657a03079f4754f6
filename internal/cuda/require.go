package cuda

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/version"
)

// System is what a requirement is held against.
type System struct {
	Driver string
	CUDA   Range
	GPU    GPU
}

// Unmet is a requirement of which no alternative can hold.
type Unmet struct {
	// Term is where the first alternative fails, and Value is the system's there.
	Term, Value string
	// Others counts the further alternatives.
	Others int
}

// Check evaluates one NVIDIA_REQUIRE_* value: spaces mean or, commas mean and.
// What is not known for sure counts in the container's favour. It returns nil
// if the requirement may hold.
func (s System) Check(requirement string) (*Unmet, error) {
	var unmet *Unmet
	for alternative := range strings.FieldsSeq(requirement) {
		failed, err := s.checkAll(alternative)
		switch {
		case failed == nil:
			return nil, err
		case unmet == nil:
			unmet = failed
		default:
			unmet.Others++
		}
	}
	return unmet, nil
}

// HoldsOnAnyGPU reports whether Check passes before it comes to a term about the GPU.
func (s System) HoldsOnAnyGPU(requirement string) bool {
	first, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(requirement)), " ")
	unmet, err := s.Check(first)
	return unmet == nil && err == nil && !strings.Contains(first, "brand") && !strings.Contains(first, "arch")
}

func (s System) checkAll(terms string) (*Unmet, error) {
	for term := range strings.SplitSeq(terms, ",") {
		if term == "" {
			continue
		}
		if possible, value, err := s.checkTerm(term); err != nil {
			return nil, err
		} else if !possible {
			return &Unmet{Term: term, Value: value}, nil
		}
	}
	return nil, nil
}

func (s System) checkTerm(term string) (possible bool, value string, err error) {
	const signs = "<>=!"
	at := max(strings.IndexAny(term, signs), 0)
	key, wanted := strings.ToLower(term[:at]), strings.TrimLeft(term[at:], signs)
	operator := term[at : len(term)-len(wanted)]

	var actual Range
	switch key {
	case "cuda":
		actual = s.CUDA
	case "driver":
		actual = Exactly(s.Driver)
	case "arch":
		actual = Exactly(s.GPU.Capability)
	case "brand":
		if operator != "=" && operator != "!=" || wanted == "" {
			return false, "", fmt.Errorf("%q is no comparison of brands; write brand=NAME or brand!=NAME", term)
		}
		brands := s.GPU.family().brands
		if operator == "!=" {
			// Only a consumer card's name is sure to give its brand away.
			return brands == nil || s.GPU.family().forward || !strings.EqualFold(brands[0], wanted), "that brand", nil
		}
		return brands == nil || slices.Contains(brands, strings.ToLower(wanted)), "another brand", nil
	default:
		return false, "", fmt.Errorf("%q has an unknown key; use cuda, driver, arch or brand", term)
	}
	possible, known := actual.may(operator, wanted)
	if !known || !version.Valid(wanted) {
		return false, "", fmt.Errorf("%q is no comparison of versions; write one such as %s>=1.2", term, key)
	}
	return possible, key + " " + actual.String(), nil
}

// may reports whether some version in the range stands so to wanted.
func (r Range) may(operator, wanted string) (possible, knownOperator bool) {
	least, most := -1, 1
	if r.Least != "" {
		least = version.Compare(r.Least, wanted)
	}
	if r.Most != "" {
		most = version.Compare(r.Most, wanted)
	}
	switch operator {
	case "=":
		return least <= 0 && most >= 0, true
	case "!=":
		return least != 0 || most != 0, true
	case "<":
		return least < 0, true
	case "<=":
		return least <= 0, true
	case ">":
		return most > 0, true
	case ">=":
		return most >= 0, true
	}
	return false, false
}
