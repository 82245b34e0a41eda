// Step stands in for a shell in the RUN lines of test builds. It runs the
// commands among its arguments in turn, each followed by one operand.
package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	for command := range slices.Chunk(os.Args[1:], 2) {
		if err := run(command[0], os.ExpandEnv(command[1])); err != nil {
			log.Fatal(err)
		}
	}
}

func run(command, operand string) error {
	switch command {
	case "say":
		_, err := fmt.Println(operand)
		return err
	case "fail":
		return errors.New(operand)
	case "cat":
		content, err := os.ReadFile(operand)
		fmt.Printf("%s\n", content)
		return err
	case "absent":
		if _, err := os.Lstat(operand); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is there", operand)
		}
		return nil
	case "sleep":
		duration, err := time.ParseDuration(operand)
		time.Sleep(duration)
		return err
	case "stamp": // as with a real compiler, no two runs give the same layer
		return os.WriteFile(operand, []byte(rand.Text()), 0o644)
	case "fill":
		return fill(operand)
	case "serve": // the test function, with the version that this file holds
		version, err := os.ReadFile(operand)
		if err != nil {
			return err
		}
		return syscall.Exec("/function", []string{"/function"}, append(os.Environ(), "version="+strings.TrimSpace(string(version))))
	}
	return fmt.Errorf("no command %q", command)
}

// fill writes that many MiB, at up to 200 a second.
func fill(mebibytes string) error {
	count, err := strconv.Atoi(mebibytes)
	if err != nil {
		return err
	}
	file, err := os.Create("/filled")
	for ; count > 0 && err == nil; count-- {
		_, err = io.CopyN(file, rand.Reader, 1<<20)
		time.Sleep(5 * time.Millisecond)
	}
	return err
}
