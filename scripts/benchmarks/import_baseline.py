"""The baseline for `stackowl import`: iterparse fills one plain SQLite table, with no index and no validation.

Usage: python3 import_baseline.py POSTS_XML DATABASE
"""

import json
import resource
import sqlite3
import sys
from xml.etree.ElementTree import iterparse

COLUMNS = (
    "Id PostTypeId ParentId AcceptedAnswerId CreationDate Score OwnerUserId OwnerDisplayName "
    "AnswerCount ClosedDate Title Tags Body"
).split()


def read_rows(path):
    events = iterparse(path, events=("start", "end"))
    _, root = next(events)
    for event, element in events:
        if event == "end" and element.tag == "row":
            yield tuple(map(element.attrib.get, COLUMNS))
            root.clear()


xml_path, database_path = sys.argv[1:]
with sqlite3.connect(database_path) as connection:
    connection.execute(f"CREATE TABLE posts ({', '.join(COLUMNS)})")
    post_count = connection.executemany(f"INSERT INTO posts VALUES ({', '.join('?' * len(COLUMNS))})", read_rows(xml_path)).rowcount
connection.close()

usage = resource.getrusage(resource.RUSAGE_SELF)
peak_kb = usage.ru_maxrss / 1024 if sys.platform == "darwin" else usage.ru_maxrss
print(f"{post_count} posts")
print(json.dumps({"cpuSeconds": usage.ru_utime + usage.ru_stime, "peakKb": peak_kb}))
