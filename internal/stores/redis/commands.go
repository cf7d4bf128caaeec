package redis

import (
	"github.com/samber/lo"

	"slices"
	"strconv"
	"strings"
)

// commandClass describes how a command can affect the data.
type commandClass uint8

const (
	// classWrite is also the default for unknown commands, such as those of modules.
	classWrite commandClass = iota
	// classOverwrite is a write that may have changed data even if its reply is null or 0.
	classOverwrite
	// classNoAlloc is a write that the server accepts even when it is out of memory.
	classNoAlloc
	classRead
	// classControl is connection or server management, and is never a step.
	classControl
)

// commandSpec describes a command to the decoder.
type commandSpec struct {
	class commandClass
	// extractKeys returns the keys among the arguments that follow the command name.
	extractKeys func([]string) []string
	// firstOptionIndex is the index of the first argument that can be an option, or 0 if the command has no options.
	firstOptionIndex int
}

var commandSpecs = indexByName(map[string]commandSpec{
	`HELLO AUTH SELECT PING ECHO QUIT RESET CLIENT INFO COMMAND CONFIG CLUSTER SENTINEL ROLE READONLY READWRITE
	ASKING ACL MODULE SCRIPT FUNCTION TIME WAIT WAITAOF SLOWLOG LATENCY MEMORY PUBSUB LASTSAVE SAVE BGSAVE MULTI EXEC DISCARD WATCH
	UNWATCH SUBSCRIBE PSUBSCRIBE SSUBSCRIBE UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE`: {classControl, noKeys, 0},

	`GET GETRANGE SUBSTR STRLEN GETBIT BITCOUNT BITPOS BITFIELD_RO DIGEST TYPE TTL PTTL EXPIRETIME PEXPIRETIME DUMP
	SORT_RO HGET HMGET HGETALL HEXISTS HKEYS HVALS HLEN HSTRLEN HRANDFIELD HSCAN HTTL HPTTL HEXPIRETIME HPEXPIRETIME
	LINDEX LLEN LPOS LRANGE SCARD SISMEMBER SMISMEMBER SMEMBERS SRANDMEMBER SSCAN ZCARD ZCOUNT ZLEXCOUNT ZSCORE
	ZMSCORE ZRANK ZREVRANK ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE ZRANGEBYLEX ZREVRANGEBYLEX ZRANDMEMBER
	ZSCAN XLEN XRANGE XREVRANGE XPENDING GEODIST GEOHASH GEOPOS GEOSEARCH GEORADIUS_RO GEORADIUSBYMEMBER_RO JSON.GET
	JSON.TYPE JSON.ARRLEN JSON.OBJLEN JSON.OBJKEYS BF.EXISTS BF.MEXISTS BF.CARD CF.EXISTS`: {classRead, keysInRange(0, 1), 0},
	`EXISTS MGET TOUCH SDIFF SINTER SUNION PFCOUNT`: {classRead, keysWithStride(1), 0},
	`SINTERCARD ZDIFF ZINTER ZUNION ZINTERCARD`:     {classRead, keysAfterCount(0), 0},
	`KEYS SCAN DBSIZE RANDOMKEY FT.SEARCH`:          {classRead, noKeys, 0},
	`OBJECT XINFO`:                                  {classRead, keysInRange(1, 2), 0},
	`XREAD`:                                         {classRead, streamKeys, 0},
	`EVAL_RO EVALSHA_RO FCALL_RO`:                   {classRead, keysAfterCount(1), 0},

	`SET`:                                    {classWrite, keysInRange(0, 1), 2},
	`EVAL EVALSHA FCALL`:                     {classWrite, keysAfterCount(1), 0},
	`MSET MSETNX`:                            {classWrite, keysWithStride(2), 0},
	`PFMERGE`:                                {classWrite, keysWithStride(1), 0},
	`COPY LMOVE BLMOVE RPOPLPUSH BRPOPLPUSH`: {classWrite, keysInRange(0, 2), 0},

	`GETSET INCR INCRBY INCRBYFLOAT DECR DECRBY SETBIT BITFIELD HSET HINCRBY
	HINCRBYFLOAT ZINCRBY GEOADD`: {classOverwrite, keysInRange(0, 1), 0},
	`ZADD`:                               {classOverwrite, keysInRange(0, 1), 1},
	`SDIFFSTORE SINTERSTORE SUNIONSTORE`: {classOverwrite, keysWithStride(1), 0},
	`BITOP`:                              {classOverwrite, keysInRange(1, 2), 0},
	`PUBLISH SPUBLISH`:                   {classOverwrite, noKeys, 0},

	`GETDEL DELEX PERSIST MOVE HDEL HGETDEL HPERSIST HEXPIRE HPEXPIRE LPOP RPOP LREM LTRIM SPOP SREM ZREM ZPOPMIN ZPOPMAX
	ZREMRANGEBYSCORE ZREMRANGEBYRANK ZREMRANGEBYLEX XACK XDEL XTRIM XCLAIM XAUTOCLAIM`: {classNoAlloc, keysInRange(0, 1), 0},
	`GETEX EXPIRE PEXPIRE EXPIREAT PEXPIREAT`: {classNoAlloc, keysInRange(0, 1), 1},
	`DEL UNLINK`:                    {classNoAlloc, keysWithStride(1), 0},
	`RENAME RENAMENX SMOVE`:         {classNoAlloc, keysInRange(0, 2), 0},
	`BLPOP BRPOP BZPOPMIN BZPOPMAX`: {classNoAlloc, keysExceptLast, 0},
	`LMPOP ZMPOP`:                   {classNoAlloc, keysAfterCount(0), 0},
	`BLMPOP BZMPOP`:                 {classNoAlloc, keysAfterCount(1), 0},
	`XGROUP`:                        {classNoAlloc, keysInRange(1, 2), 0},
	`XREADGROUP`:                    {classNoAlloc, streamKeys, 0},
	`FLUSHDB FLUSHALL SWAPDB`:       {classNoAlloc, noKeys, 0},
})

var optionNames = strings.Fields("NX XX GT LT CH INCR GET EX PX EXAT PXAT KEEPTTL PERSIST IFEQ IFNE")

func indexByName(groups map[string]commandSpec) map[string]commandSpec {
	table := map[string]commandSpec{}
	for names, spec := range groups {
		for name := range strings.FieldsSeq(names) {
			table[name] = spec
		}
	}
	return table
}

type command struct {
	name string // in upper case
	args []string
	commandSpec
}

func parseCommand(words []string) command {
	name := strings.ToUpper(words[0])
	spec, ok := commandSpecs[name]
	if !ok {
		spec.extractKeys = keysInRange(0, 1)
	}
	return command{name, words[1:], spec}
}

func (c command) words() []string { return append([]string{c.name}, c.args...) }

// upperArg returns argument i in upper case, or "" if it does not exist.
func (c command) upperArg(i int) string { return strings.ToUpper(lo.NthOrEmpty(c.args, i)) }

func (c command) findOptions() []string {
	var options []string
	for i := c.firstOptionIndex; c.firstOptionIndex > 0 && i < len(c.args); i++ {
		if word := c.upperArg(i); slices.Contains(optionNames, word) {
			options = append(options, word)
		} else if c.name == "ZADD" {
			break // scores and members follow
		}
	}
	return options
}

func noKeys([]string) []string { return nil }

func keysInRange(from, to int) func([]string) []string {
	return func(args []string) []string { return args[min(from, len(args)):min(to, len(args))] }
}

func keysExceptLast(args []string) []string { return args[:max(len(args)-1, 0)] }

func keysWithStride(stride int) func([]string) []string {
	return func(args []string) (keys []string) {
		for group := range slices.Chunk(args, stride) {
			keys = append(keys, group[0])
		}
		return keys
	}
}

// keysAfterCount extracts the keys that follow the key count in argument countIndex.
func keysAfterCount(countIndex int) func([]string) []string {
	return func(args []string) []string {
		if countIndex >= len(args) {
			return nil
		}
		keyCount, _ := strconv.ParseUint(args[countIndex], 10, 30) // the server rejects an invalid count
		return keysInRange(countIndex+1, countIndex+1+int(keyCount))(args)
	}
}

func streamKeys(args []string) []string {
	index := slices.IndexFunc(args, matchWord("STREAMS"))
	keysAndIDs := args[index+1:]
	return keysAndIDs[:len(keysAndIDs)/2]
}
