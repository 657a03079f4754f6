package main

import (
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/mount"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// inject only reads until it is given a supply. It leaves its thread in the container.
func inject(container mount.Container, spec *request.Spec, host *discover.Host, supplied <-chan *plan.Supply) error {
	if err := container.Enter(); err != nil {
		return err
	}
	root, err := image.Open(spec)
	if err != nil {
		return err
	}
	defer root.Close()
	if len(supplied) == 0 {
		root.ReadAhead(plan.Likely())
	}
	supply, _ := await(supplied, root)
	facts, err := lockAndSurvey(root, supply)
	if err == nil && supply.LacksModels(facts) {
		added := make(chan error, 1)
		go func() { added <- host.AddModels(supply.GPUs) }()
		var unlocked bool
		if err, unlocked = await(added, root); err == nil && unlocked {
			facts, err = lockAndSurvey(root, supply)
		}
	}
	if err != nil {
		return err
	}
	p, err := plan.Build(supply, facts)
	if err != nil {
		return err
	}
	for _, warning := range p.Warnings {
		logrus.Warn(warning)
	}
	return mount.Apply(root, p)
}

func lockAndSurvey(root *image.Root, supply *plan.Supply) (*image.Facts, error) {
	if err := root.Lock(); err != nil {
		return nil, err
	}
	return root.Survey(supply.Wanted())
}

// await does not let a slow look at the host hold up other starts on the same root.
func await[T any](fromHost <-chan T, root *image.Root) (answer T, unlocked bool) {
	if len(fromHost) > 0 {
		return <-fromHost, false // and spare the timer
	}
	select {
	case answer = <-fromHost:
		return answer, false
	case <-time.After(20 * time.Millisecond):
		root.Unlock()
		return <-fromHost, true
	}
}
