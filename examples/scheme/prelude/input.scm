;;; Standard input, whose bytes are taken for characters.

(define (eof-object) (%new %record (%end-of-file)))
(define (eof-object? x) (%record-of? (%end-of-file) x))

(define %peeked #f)

(define (peek-char)
  (unless %peeked
    (set! %peeked (let ((byte (%getchar))) (if (< byte 0) (eof-object) (integer->char byte)))))
  %peeked)

(define (read-char)
  (let ((char (peek-char))) (set! %peeked #f) char))

(define (%read-while wanted?)
  (do ((chars '() (cons (read-char) chars)))
      ((or (eof-object? (peek-char)) (not (wanted? (peek-char)))) (list->string (reverse chars)))))

(define (read-line)
  (if (eof-object? (peek-char))
      (read-char)
      (let ((line (%read-while (lambda (char) (not (eq? char #\newline)))))) (read-char) line)))

;; Knows numbers, symbols, booleans, lists and comments.
(define (read)
  (case (%skip-space)
    ((#\() (read-char) (%read-list))
    ((#\) #\" #\') (error "read: unexpected" (read-char)))
    (else (if (eof-object? (peek-char))
              (read-char)
              (let ((word (%read-while (lambda (char) (not (or (char-whitespace? char) (memq char '(#\( #\) #\;))))))))
                (cond ((string->number word))
                      ((member word '("#t" "#f")) (string=? word "#t"))
                      (else (string->symbol word))))))))

(define (%skip-space)
  (%read-while char-whitespace?)
  (if (eq? (peek-char) #\;) (begin (read-line) (%skip-space)) (peek-char)))

(define (%read-list)
  (let ((item (if (eq? (%skip-space) #\)) (read-char) (read))))
    (cond ((eof-object? item) (error "read: the input ends inside a list"))
          ((eq? item #\)) '())
          ((eq? item '|.|) (car (%read-list)))
          (else (cons item (%read-list))))))
