package sqlstore

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdup/mqdup/scenarios"
)

func TestGenerateNameReturnsUniqueUnquotedIdentifiers(t *testing.T) {
	first, second := GenerateName(), GenerateName()
	if !regexp.MustCompile(`^mqdup_[a-z0-9]{12}$`).MatchString(first) || first == second {
		t.Errorf("GenerateName returned %q and %q", first, second)
	}
}

func TestBuildAddressUsesDefaults(t *testing.T) {
	expected := scenarios.Address{
		Host: "127.0.0.1", Port: "5432", User: "mqdup", Password: "mqdup", Database: "mqdup",
		URL:  "postgresql://mqdup:mqdup@127.0.0.1:5432/mqdup?sslmode=disable",
		JDBC: "jdbc:postgresql://127.0.0.1:5432/mqdup?sslmode=disable",
	}
	if actual := BuildAddress(scenarios.Server{}, "127.0.0.1", "5432", "postgresql", "sslmode=disable"); actual != expected {
		t.Errorf("BuildAddress returned %+v, expected %+v", actual, expected)
	}
}

func TestBuildAddressEscapesURLs(t *testing.T) {
	config := scenarios.Server{User: "app", Password: "p@ss/word", Database: "my shop"}
	expected := scenarios.Address{
		Host: "::1", Port: "3306", User: "app", Password: "p@ss/word", Database: "my shop",
		URL: "mysql://app:p%40ss%2Fword@[::1]:3306/my%20shop", JDBC: "jdbc:mysql://[::1]:3306/my%20shop",
	}
	if actual := BuildAddress(config, "::1", "3306", "mysql", ""); actual != expected {
		t.Errorf("BuildAddress returned %+v, expected %+v", actual, expected)
	}
}

func TestTerminateSessionsRepeatsUntilNoneRemain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sessionCount := 3
		err := TerminateSessions(t.Context(), func(context.Context) (int, error) {
			sessionCount--
			return sessionCount, nil
		})
		if err != nil || sessionCount != 0 {
			t.Errorf("TerminateSessions returned %v with %d sessions remaining", err, sessionCount)
		}
	})
}

func TestTerminateSessionsTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := TerminateSessions(t.Context(), func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 1, ctx.Err()
		})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != RequestTimeout {
			t.Errorf("TerminateSessions returned %v after %v, expected a timeout after %v", err, time.Since(start), RequestTimeout)
		}
	})
}

func TestWrapReadError(t *testing.T) {
	if err := WrapReadError(nil, "db", false); err != nil {
		t.Errorf("WrapReadError(nil) returned %v", err)
	}
	cause := errors.New("100% failed")
	for isLockTimeout, expected := range map[bool]string{
		false: "store db: 100% failed",
		true:  "store db: the consumer holds an exclusive lock in a transaction or session that it has left open: 100% failed",
	} {
		if err := WrapReadError(cause, "db", isLockTimeout); !errors.Is(err, cause) || err.Error() != expected {
			t.Errorf("isLockTimeout=%t: WrapReadError returned %q, expected %q", isLockTimeout, err, expected)
		}
	}
}
