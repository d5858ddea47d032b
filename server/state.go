package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// stateFolder makes the state folder and returns its absolute path.
func stateFolder(given, lake string) (string, error) {
	if given == "" {
		caches, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find a state folder (or give --state): %w", err)
		}
		given = filepath.Join(caches, "tarn", fmt.Sprintf("%.8x", sha256.Sum256([]byte(lake))))
	}
	state, err := filepath.Abs(given)
	if err == nil {
		err = os.MkdirAll(state, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("make the state folder: %w", err)
	}
	if inside, err := filepath.Rel(state, lake); err == nil && filepath.IsLocal(inside) {
		return "", fmt.Errorf("the lake %s is inside the state folder %s, which must be safe to delete", lake, state)
	}
	return state, nil
}

// lockState keeps other servers out of a state folder until the file is closed or the process ends.
func lockState(state string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(state, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the state folder: %w", err)
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another tarn server is using the state folder %s", state)
	}
	return nil, fmt.Errorf("lock the state folder %s: %w", state, err)
}
