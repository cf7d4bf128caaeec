package mongodb

import (
	"context"
	"errors"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/internal/protocol"
	"github.com/mqdup/mqdup/internal/proxy"
	"github.com/mqdup/mqdup/internal/proxy/proxytest"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/stores/storetest"
	"github.com/mqdup/mqdup/scenarios"
	"github.com/mqdup/mqdup/verify/snapshot"
)

const setupScript = `[
  {"createIndexes": "wallets", "indexes": [{"key": {"owner": 1}, "name": "owner", "unique": true}]},
  {"insert": "wallets", "documents": [{"_id": 1, "owner": "ada", "cents": 5}, {"_id": 2, "owner": "bob", "cents": 7}]}
]`

var seededRows = []string{"wallets 1|5|ada", "wallets 2|7|bob"}

func TestRealMongoDB(t *testing.T) {
	storeServer := storetest.StartServer(t, launch.Auto, Driver())
	for name, test := range map[string]func(*sandbox){
		"reset": testReset, "values": testValues, "error injection": testErrorInjection,
		"disconnected instance": testDisconnectedInstance, "reset while blocked": testResetWhileBlocked,
		"queries and scripts": testQueriesAndScripts,
	} {
		t.Run(name, func(t *testing.T) {
			s := openSandbox(t, storeServer, nil)
			storetest.RequireNoError(t, s.Apply(t.Context(), scenarios.Script{Text: setupScript}))
			storetest.RequireNoError(t, s.SaveInitialState(t.Context()))
			test(s)
		})
	}
	t.Run("closed sandboxes leave no database", func(t *testing.T) {
		storetest.CheckCloneLifecycle(t, storeServer, setupScript, `{"drop": "wallets"} {"create": "other"}`, 0, func() int {
			filter := newDocument("name", bson.Regex{Pattern: `^mqdup\d`})
			return len(storetest.Must(storeServer.(*server).client.ListDatabaseNames(t.Context(), filter)))
		})
	})
}

type sandbox struct {
	storetest.Sandbox
	server stores.Server
}

func openSandbox(t *testing.T, storeServer stores.Server, source stores.Namespace) *sandbox {
	t.Helper()
	store := scenarios.Store{Name: "db", Database: "shop", User: "u", Password: "p@ss"}
	n, err := storeServer.Open(t.Context(), store, source)
	storetest.RequireNoError(t, err)
	t.Cleanup(n.Close)
	return &sandbox{Namespace: n, T: t, Proxy: proxytest.New(t, n), server: storeServer}
}

// connectConsumer returns a client that discovers the replica set, authenticates and requests compression.
func (s *sandbox) connectConsumer(instance string) *mongo.Client {
	host, port, _ := net.SplitHostPort(s.Proxy.OpenInstance(instance)[0])
	uri := s.Address(host, port).URL + "?replicaSet=rs0&authSource=admin&compressors=zlib"
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	storetest.RequireNoError(s.T, err)
	s.Cleanup(func() { _ = client.Disconnect(s.Context()) })
	return client
}

func (s *sandbox) assertRows(expected ...string) {
	s.Helper()
	var actual []string
	for _, table := range s.SnapshotTables() {
		for _, row := range table.Rows {
			actual = append(actual, table.Name+" "+strings.Join(row, "|"))
		}
	}
	if !slices.Equal(actual, expected) {
		s.Fatalf("rows are %q, expected %q", actual, expected)
	}
}

func openWallets(client *mongo.Client) *mongo.Collection {
	return client.Database("shop").Collection("wallets")
}

func creditWallet(ctx context.Context, client *mongo.Client) error {
	_, err := openWallets(client).UpdateByID(ctx, 1, parseDocument("{'$inc':{'cents':1}}"))
	return err
}

// beginTransaction calls creditWallet in a new transaction and leaves it open.
func (s *sandbox) beginTransaction(client *mongo.Client) (*mongo.Session, error) {
	session, err := client.StartSession()
	storetest.RequireNoError(s.T, err)
	storetest.RequireNoError(s.T, session.StartTransaction())
	return session, creditWallet(mongo.NewSessionContext(s.Context(), session), client)
}

// startBlockedWrite starts a write on instance B and returns once an open transaction blocks it.
func (s *sandbox) startBlockedWrite() <-chan error {
	done, client := make(chan error, 1), s.connectConsumer("B")
	go func() { done <- creditWallet(s.Context(), client) }()
	ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
	defer cancel()
	inspector, _ := s.Namespace.(stores.LockInspector)
	for blocked := false; !blocked; {
		var err error
		if blocked, err = inspector.IsBlocked(ctx); err != nil {
			s.Fatalf("waiting for B to block: %v", err)
		}
	}
	return done
}

func testReset(s *sandbox) {
	t, ctx, client := s.T, s.Context(), s.connectConsumer("A")
	before := s.SnapshotTables()
	for _, commands := range [][]string{
		{"{'update':'wallets','updates':[{'q':{},'u':{'$inc':{'cents':1}}}]}", "{'insert':'wallets','documents':[{'owner':'cy'}]}"},
		{"{'delete':'wallets','deletes':[{'q':{'_id':1},'limit':1}]}", "{'create':'made'}"},
		{"{'dropIndexes':'wallets','index':'owner'}"},
		{"{'dropDatabase':1}"},
	} {
		for _, command := range commands {
			storetest.RequireNoError(t, client.Database("shop").RunCommand(ctx, parseDocument(command)).Err())
		}
		if reflect.DeepEqual(s.SnapshotTables(), before) {
			t.Fatalf("%s did not change the snapshot", commands)
		}
		storetest.RequireNoError(t, s.Reset(ctx))
		if after := s.SnapshotTables(); !reflect.DeepEqual(after, before) {
			t.Fatalf("after %s and a reset, the snapshot is %v, expected %v", commands, after, before)
		}
	}
	storetest.RequireNoError(t, creditWallet(ctx, client))
	openSandbox(t, s.server, s.Namespace).assertRows(seededRows...)

	cursor, err := openWallets(client).Find(ctx, bson.D{}, options.Find().SetBatchSize(1))
	found, err := newCursorReader(ctx)(cursor, err)
	names, _ := client.ListDatabaseNames(ctx, bson.D{})
	if err != nil || len(found) != 2 || !slices.Equal(names, []string{"shop"}) {
		t.Errorf("found %d documents and the databases %q, expected 2 and shop; error: %v", len(found), names, err)
	}
}

func testValues(s *sandbox) {
	_, err := s.connectConsumer("A").Database("audit").Collection("log").InsertOne(s.Context(), parseDocument(
		"{'_id':{'$oid':'0123456789abcdef01234567'},'at':{'$date':'2020-01-02T03:04:05Z'},"+
			"'n':{'$numberDecimal':'1.5E+3'},'z':{'b':[1.0,null],'a':'<'}}"))
	storetest.RequireNoError(s.T, err)
	const auditRow = `audit.log 0123456789abcdef01234567|2020-01-02T03:04:05Z|1500|{"a":"<","b":[1,null]}`
	s.assertRows(auditRow, seededRows[0], seededRows[1])
	tables := s.SnapshotTables()
	expected := []snapshot.Column{
		{Name: "_id", Generated: true}, {Name: "at", Type: snapshot.Time},
		{Name: "n", Type: snapshot.Number}, {Name: "z", Type: snapshot.JSON},
	}
	if !slices.Equal(tables[0].Columns, expected) || !reflect.DeepEqual(tables[1].Unique, [][]string{{"_id"}, {"owner"}}) {
		s.Errorf("unexpected columns or unique keys: %+v", tables)
	}
}

func testErrorInjection(s *sandbox) {
	t, ctx, client := s.T, s.Context(), s.connectConsumer("A")
	injectError := func(kind protocol.CallKind) {
		s.Proxy.PauseNext(func(e protocol.Event) bool { return e.Call.Kind == kind }).Resolve(proxy.InjectError)
	}
	assertError := func(code int, transient bool, err error) {
		t.Helper()
		failure, ok := errors.AsType[mongo.ServerError](err)
		if !ok || !failure.HasErrorCode(code) || failure.HasErrorLabel("TransientTransactionError") != transient {
			t.Errorf("error is %v, expected code %d", err, code)
		}
		s.assertRows(seededRows...)
	}
	injectError(protocol.Write)
	assertError(365, false, creditWallet(ctx, client))
	injectError(protocol.Write)
	_, err := s.beginTransaction(client)
	assertError(112, true, err)
	injectError(protocol.Commit)
	session, err := s.beginTransaction(client)
	storetest.RequireNoError(t, err)
	assertError(251, true, session.CommitTransaction(ctx))

	session, err = s.beginTransaction(client) // conflicts if the previous transaction is still open
	storetest.RequireNoError(t, err)
	storetest.RequireNoError(t, session.CommitTransaction(ctx))
	s.assertRows("wallets 1|6|ada", seededRows[1])
}

func testDisconnectedInstance(s *sandbox) {
	a := s.connectConsumer("A")
	_, err := s.beginTransaction(a)
	storetest.RequireNoError(s.T, err)
	done := s.startBlockedWrite()
	s.assertRows(seededRows...)
	canceled, cancel := context.WithCancel(s.Context())
	cancel()
	_ = a.Disconnect(canceled) // like a crash, this closes the connections without ending the session
	select {
	case err := <-done:
		storetest.RequireNoError(s.T, err)
	case <-time.After(30 * time.Second):
		s.Fatal("timed out after 30s waiting for the disconnected instance's transaction to be aborted")
	}
	s.assertRows("wallets 1|6|ada", seededRows[1])
}

func testResetWhileBlocked(s *sandbox) {
	_, err := s.beginTransaction(s.connectConsumer("A"))
	storetest.RequireNoError(s.T, err)
	done := s.startBlockedWrite()
	storetest.RequireNoError(s.T, s.Reset(s.Context()))
	if <-done == nil {
		s.Error("the blocked write succeeded, expected Reset to kill it")
	}
	_, err = s.beginTransaction(s.connectConsumer("C"))
	storetest.RequireNoError(s.T, err)
	s.assertRows(seededRows...)
}

func testQueriesAndScripts(s *sandbox) {
	t, ctx := s.T, s.Context()
	for query, expected := range map[string][]snapshot.Row{
		`{"count": "wallets"}`:                    {{"2"}},
		`{"distinct": "wallets", "key": "owner"}`: {{"ada"}, {"bob"}},
		`{"find": "wallets", "batchSize": 1}`:     {{"1", "ada", "5"}, {"2", "bob", "7"}},
		`{"aggregate": "wallets", "pipeline": [{"$group": {"_id": null, "sum": {"$sum": "$cents"}}}]}`: {{"12"}},
		`{"drop": "wallets"}`: nil,
		`{"aggregate": "wallets", "pipeline": [{"$out": "copy"}]}`: nil,
		`db.wallets.count()`: nil,
	} {
		if actual, err := s.Query(ctx, query); !reflect.DeepEqual(actual, expected) || (err == nil) != (expected != nil) {
			t.Errorf("Query(%q) returned %v, %v; expected %v", query, actual, err, expected)
		}
	}
	for expected, script := range map[string]scenarios.Script{
		"a.js: mqdup does not run JavaScript": {Path: "a.js"},
		"a.json:3: ": {
			Path: "a.json", Text: "{\"ping\": 1}\r\n\r\n{\"insert\": \"wallets\", \"documents\": [{\"_id\": 1}]}",
		},
		"b.json:2: this command is not": {Path: "b.json", Text: "[{\"ping\": 1},\n{ping: 1}]"},
	} {
		if err := s.Apply(ctx, script); err == nil || !strings.HasPrefix(err.Error(), expected) {
			t.Errorf("Apply returned %v, expected the prefix %q", err, expected)
		}
	}
}
