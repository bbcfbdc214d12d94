package main

import (
	"fmt"

	"github.com/busd/busd/internal/version"
)

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println(version.Line("busd"))
	return err
}
