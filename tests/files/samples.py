"""A small clean file of each format, and how it is read."""

import io

import numpy as np


def word(number, form, misc="_"):
    return f"{number}\t{form}\t_\t_\t_\t_\t_\t_\t_\t{misc}\n"


CONLLU = (
    "# newdoc id = first\n# text = I don't, New York.\n# text_en = other\n"
    + word(1, "I") + word("2-3", "don't", "SpaceAfter=No") + word(2, "do") + word(3, "n't") + word("3.1", "go")
    + word(4, ",") + word(5, "New York", "SpaceAfter=No") + word(6, ".")
    + "\n" + word(1, "Né", r"SpacesAfter=\s\u00A0") + word(2, "#")
    + "\n# newpar\n# text = Yes\n" + word(1, "Yes")
    + "\n# newdoc id = second\n# text = No\n" + word(1, "No") + "\n"
)  # fmt: skip
CONLL = "#tag\tO\nAda\tB-PER\nLé\tI-PER\nBob\tB-PER\n\t\nin\tO\nNew York\tB-LOC\n"
FASTA = ">c1 some text\nATGAAATAAC\nCTTATTTCAT\n>c2\nACGT\n"
GFF = (
    "##gff-version 3\n##sequence-region c1 1 20\nc1\t.\tgene\t1\t9\t.\t+\t.\tID=g\n"
    "c1\t.\tCDS\t1\t9\t.\t+\t0\tID=a\nc1\t.\tCDS\t12\t20\t.\t-\t0\tID=b\n"
)
BED = 'track name="x y"\nc1\t0\t9\ta\t0\t+\nc1\t11\t20\tb\t0\t-\n'
GTF = (
    'c1\t.\tCDS\t1\t6\t.\t+\t0\tgene_id "a"; transcript_id "a1";\n'
    'c1\t.\tstop_codon\t7\t9\t.\t+\t0\tgene_id "a"; transcript_id "a1";\n'
    'c1\t.\tCDS\t15\t20\t.\t-\t0\tgene_id "b"; transcript_id "b1";\n'
    'c1\t.\tstop_codon\t12\t14\t.\t-\t0\tgene_id "b"; transcript_id "b1";\n'
)
GENBANK = """\
LOCUS       c1                        20 bp    DNA     linear   SYN 01-JAN-2000
FEATURES             Location/Qualifiers
     source          1..20
     CDS             1..9
                     /note="one
                     /pseudo line in quotes"
     CDS             complement(12..
                     20)
ORIGIN
        1 atgaaataac cttatttcat
//
LOCUS       c2                         4 bp    DNA     linear   SYN 01-JAN-2000
ORIGIN
        1 acgt
//
"""
CSV = "when,x,y,label\nmon,1.5,-2,on\ntue,2.25,1200,on\nwed,3,0.125,\nthu,4.5,7,off\n"
DOCCANO = '[\n {\n  "text": "Ada met Bé",\n  "label": [[0, 3, "PER"], [8, 10, "PER"]]\n }\n]\n'
TOKENS = '[\n {"id": "a",\n  "tokens": ["Ada", "met", "Bé"],\n  "ner_tags": ["B-PER", "O", "B-PER"]}\n]\n'
PUBTATOR = (
    "1|t|Ada met Bé.\n1|a|In Rome.\n1\t0\t3\tAda\tPER\tX1\n1\t15\t19\tRome\tLOC\n1\tSAW\tX1\tX2\n\n"
    "2|t|Bob\n2|a|left.\n2\t0\t3\tBob\tPER\tX3\n"
)
LABEL_STUDIO = (
    "annotation_id,annotator,id,label,text,lead_time\n"
    '1,1,1,"[{""start"": 8, ""end"": 10, ""text"": ""Bé"", ""labels"": [""PER""]}]",Ada met Bé,2.5\n'
    '2,1,2,,"Nobody, then",1.5\n'
)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


SAMPLES = {
    "conllu": ({"a.conllu": CONLLU}, {}),
    "conll": ({"a.conll": CONLL}, {}),
    "gff3": ({"a.fa": FASTA, "a.gff3": GFF}, {}),
    "gff3 with sequences": ({"a.gff3": GFF + "##FASTA\n" + FASTA}, {}),
    "gtf": ({"a.fa": FASTA, "a.gtf": GTF}, {}),
    "genbank": ({"a.gbk": GENBANK}, {}),
    "bed": ({"a.fa": FASTA, "a.bed": BED + "c2\t0\t4\tc\t0\t+\t0\t4\t0\t2\t1,2,\t0,2,\n"}, {}),
    "csv": ({"a.csv": CSV}, {}),
    "json": ({"a.json": DOCCANO}, {}),
    "tokens": ({"a.json": TOKENS}, {}),
    "label studio's csv": ({"a.csv": LABEL_STUDIO}, {"format": "label-studio-csv"}),
    "pubtator": ({"a.pubtator": PUBTATOR}, {}),
    "three-line": ({"a.fa": ">p1\nMKVLAWDE\niiiHHHoo\n>p2\nMSEQ\noooo\n"}, {}),
    "npy": ({"a.npy": npy(np.arange(12.0).reshape(4, 3))}, {"label_column": -1}),
}
